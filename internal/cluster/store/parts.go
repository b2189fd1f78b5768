package store

// maxKeptPartBytes is the largest staged write whose operations an Update lists. Its readers
// then do work for the write, where a Reload has them do it for the whole state.
const maxKeptPartBytes = 64 << 20

// keptParts is the operations of the write being staged, if this process has seen them all and they are few enough.
type keptParts struct {
	stageID uint64
	ops     []*Ops
	size    int
}

func (k *keptParts) add(t *Txn) {
	if t.Part == 0 {
		*k = keptParts{stageID: t.StageID}
	}
	if k.size += t.Ops.Size(); k.precede(t) && k.size <= maxKeptPartBytes {
		k.ops = append(k.ops, &t.Ops)
	} else {
		*k = keptParts{}
	}
}

// precede reports that k is every part before t.
func (k *keptParts) precede(t *Txn) bool {
	return k.stageID == t.StageID && uint64(len(k.ops)) == t.Part
}

// commit tells update what the write that t commits has changed.
func (k *keptParts) commit(t *Txn, update *Update) {
	if k.precede(t) {
		update.Writes = append(update.Writes, k.ops...)
	} else {
		update.Reload, update.Writes = true, nil
	}
	*k = keptParts{}
}
