#include "textflag.h"

#define SYS_clock_gettime 228

GLOBL seconds<>(SB), NOPTR, $8

// clock_gettime, called as C is: the clock is in DI, and SI points to the result.
TEXT gettime<>(SB), NOSPLIT|NOFRAME, $0
	MOVL  $SYS_clock_gettime, AX
	SYSCALL
	TESTL DI, DI // zero is the wall clock
	JNE   done
	MOVQ  seconds<>(SB), CX
	MOVQ  (CX), CX
	ADDQ  CX, (SI)

done:
	RET

// func redirect(seconds *atomic.Int64)
TEXT ·redirect(SB), NOSPLIT, $0-8
	MOVQ seconds+0(FP), AX
	MOVQ AX, seconds<>(SB)
	LEAQ gettime<>(SB), AX
	MOVQ AX, runtime·vdsoClockgettimeSym(SB)
	RET
