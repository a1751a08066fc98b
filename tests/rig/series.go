package rig

// Series is records numbered from 0 that take this many keys in turn.
type Series int

// InOrder checks that the first n arrived, and each straight after the one before
// it of its key. A key may go back and replay, but never jump ahead.
func (s Series) InOrder(t T, arrived []int, n int) {
	t.Helper()
	keys := int(s)
	next := make([]int, keys)
	for at, number := range arrived {
		key, turn := number%keys, number/keys
		if turn > next[key] {
			t.Fatalf("arrival %d is record %d, which overtook record %d", at, number, next[key]*keys+key)
		}
		next[key] = turn + 1
	}
	for key, turn := range next {
		if number := turn*keys + key; number < n {
			t.Fatalf("the last arrivals of key %d stop short of record %d", key, number)
		}
	}
}

// OnceInOrder is [Series.InOrder] with no replay.
func (s Series) OnceInOrder(t T, arrived []int, n int) {
	t.Helper()
	if s.InOrder(t, arrived, n); len(arrived) != n {
		t.Fatalf("%d records arrived; want %d", len(arrived), n)
	}
}
