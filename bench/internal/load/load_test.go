package load

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"
)

type connFunc func(int) error

func (f connFunc) Do(i int) error { return f(i) }

func workload(requests int, do connFunc) *Workload {
	return &Workload{
		Dial:      func(context.Context) (Conn, error) { return do, nil },
		Requests:  requests,
		ServerCPU: func() (time.Duration, error) { return 0, nil },
	}
}

func TestSendAllSendsEachRequestOnce(t *testing.T) {
	var sent [100]atomic.Int32
	w := workload(len(sent), func(i int) error {
		sent[i].Add(1)
		return nil
	})
	if err := w.SendAll(t.Context(), 8); err != nil {
		t.Fatal(err)
	}
	for i := range sent {
		if n := sent[i].Load(); n != 1 {
			t.Errorf("request %d was sent %d times", i, n)
		}
	}
}

func TestOneWrongAnswerFailsTheRun(t *testing.T) {
	wrong := errors.New("wrong")
	pool, err := workload(100, func(i int) error {
		if i == 42 {
			return wrong
		}
		return nil
	}).Connect(t.Context(), 8)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pool.Run(t.Context(), time.Hour); !errors.Is(err, wrong) {
		t.Errorf("got %v, want the wrong answer", err)
	}
}

func TestShedRequestsAreCountedApart(t *testing.T) {
	w := workload(100, func(i int) error {
		if i%4 == 0 {
			return ErrShed
		}
		return nil
	})
	w.Once = true
	pool, err := w.Connect(t.Context(), 8)
	if err != nil {
		t.Fatal(err)
	}
	got, err := pool.Run(t.Context(), time.Hour)
	if got.Elapsed = time.Second; err != nil || got.Shed != 25 || got.Rate() != 75 {
		t.Errorf("got %+v, %v", got, err)
	}
}
