package cdc

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestParseName(t *testing.T) {
	for text, want := range map[string]Name{
		"Sales.order lines": {"Sales", "order lines"}, `"a.b"."c""d"`: {"a.b", `c"d`}, "[a.b].[c]]d]": {"a.b", "c]d"},
		"orders": {}, "db.sales.orders": {}, "a.": {}, `"a.b`: {}, `a.""`: {}, "a.b\x00": {},
	} {
		if got, err := ParseName("tables", text); got != want || (err != nil) != (want == Name{}) {
			t.Errorf("%q gives %#v, %v", text, got, err)
		}
	}
}

func FuzzParseName(f *testing.F) {
	f.Add(`"a.""b".[c]]]`)
	f.Fuzz(func(t *testing.T, text string) {
		if name, err := ParseName("tables", text); err == nil {
			if again, err := ParseName("tables", name.String()); again != name {
				t.Errorf("%#v comes back as %#v, %v", name, again, err)
			}
		}
	})
}

func TestMatch(t *testing.T) {
	existing, self := []Name{{"s", "ab"}, {"s", "AB"}, {"s", "c"}}, func(n Name) Name { return n }
	found, missing, err := Match([]Name{{"s", "AB"}, {"S", "C"}, {"s", "c"}, {"s", "d"}}, existing, self)
	if !slices.Equal(found, existing[1:]) || !slices.Equal(missing, []Name{{"s", "d"}}) || err != nil {
		t.Errorf("it finds %v and misses %v: %v", found, missing, err)
	}
	if _, _, err := Match([]Name{{"s", "Ab"}}, existing, self); err == nil || !strings.Contains(err.Error(), "could be s.ab or s.AB") {
		t.Errorf("a name that fits two tables gives %v", err)
	}
}

func TestParentsFirst(t *testing.T) {
	parents := map[string]string{"a": "c", "c": "cb", "x": "y", "y": "x"}
	got := ParentsFirst(strings.Fields("a b c x y"), func(child string) []string { return strings.Split(parents[child], "") })
	if want := strings.Fields("b c a y x"); !reflect.DeepEqual(got, want) {
		t.Errorf("the order is %v; want %v", got, want)
	}
}
