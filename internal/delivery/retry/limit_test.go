package retry

import (
	"testing"

	"pgregory.net/rapid"
)

func TestBatchLimitIsolatesABadMessageAndGrowsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size, halvings = 1024, 10
		bad := rapid.IntRange(0, size-1).Draw(t, "bad")
		var limit BatchLimit
		for done, attempts := 0, 0; ; attempts++ {
			n := limit.Of(size - done)
			if n < 1 || attempts > halvings*halvings {
				t.Fatalf("attempt %d takes %d messages", attempts, n)
			} else if done+n <= bad {
				done += n
				limit.Double()
			} else if limit.Halve(n); n == 1 {
				break
			}
		}
		for range 100 {
			limit.Double()
		}
		if n := limit.Of(size); n != size {
			t.Fatalf("after many successes it takes %d of %d", n, size)
		}
	})
}
