package apply

// Divert lets files hold objects that are not records. take is shown each object
// that is read from now on, as JSON that it must not keep, and where it stands. It
// reports whether the object was its own. Plan reports its errors with the records' faults.
func (b *Batch) Divert(take func(object []byte, where string) (bool, error)) {
	b.divert = func(object []byte, at origin) bool {
		taken, err := take(object, b.where(at))
		if err != nil {
			b.faults.add(at, err)
		}
		return taken
	}
}
