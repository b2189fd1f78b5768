package packed

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestStringsOutliveTheirBlock(t *testing.T) {
	var s Strings
	var got, want []string
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 1000 {
		a, b := strings.Repeat(string(rune('a'+i%26)), random.IntN(1<<random.IntN(17))), strings.Repeat("-", i%3)
		got, want = append(got, s.Join(a, b)), append(want, a+b)
	}
	if !slices.Equal(got, want) {
		t.Error("a string has changed")
	}
}

func TestShortStringsShareBlocks(t *testing.T) {
	allocations := testing.AllocsPerRun(1, func() {
		var s Strings
		for range 10_000 {
			s.Join("project/", "id")
		}
	})
	if allocations > 20 {
		t.Errorf("%v allocations", allocations)
	}
}
