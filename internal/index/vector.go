package index

import "slices"

const (
	leafBits   = 5
	branchBits = 8
)

// vector is a growable array that is copied by assignment in constant time.
// A writer copies each page the first time that it touches it in a
// generation, so copies made in earlier generations never change.
type vector[T any] struct {
	generation uint64
	branches   []*branch[T]
	length     uint32
}

type branch[T any] struct {
	generation uint64
	leaves     [1 << branchBits]*leaf[T]
}

type leaf[T any] struct {
	items      [1 << leafBits]T
	generation uint64
}

// at returns item i for reading.
func (v *vector[T]) at(i uint32) *T {
	l := v.branches[i>>(leafBits+branchBits)].leaves[i>>leafBits%(1<<branchBits)]
	if l == nil { // the compiler's own test would wait for the leaf's first bytes to come from memory
		panic("index: an item past the end")
	}
	return &l.items[i%(1<<leafBits)]
}

// edit returns item i for writing; i may be one past the end, to append.
func (v *vector[T]) edit(i uint32, generation uint64) *T {
	if v.generation != generation {
		v.generation, v.branches = generation, slices.Clone(v.branches)
	}
	if int(i>>(leafBits+branchBits)) == len(v.branches) {
		v.branches = append(v.branches, &branch[T]{generation: generation})
	}
	b := &v.branches[i>>(leafBits+branchBits)]
	if (*b).generation != generation {
		*b = &branch[T]{generation, (*b).leaves}
	}
	l := &(*b).leaves[i>>leafBits%(1<<branchBits)]
	switch {
	case *l == nil:
		*l = &leaf[T]{generation: generation}
	case (*l).generation != generation:
		*l = &leaf[T]{(*l).items, generation}
	}
	v.length = max(v.length, i+1)
	return &(*l).items[i%(1<<leafBits)]
}
