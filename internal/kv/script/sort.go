package script

import lua "github.com/yuin/gopher-lua"

func (v *vm) sort(l *lua.LState) int {
	s := sorter{l: l, t: v.writable(l, 1), before: l.OptFunction(2, nil)}
	s.sort(1, s.t.Len())
	return 0
}

// A sorter is a quicksort with Lua's choice of pivot, so that items that tie end up where they do in Redis.
type sorter struct {
	l      *lua.LState
	t      *lua.LTable
	before *lua.LFunction
}

func (s sorter) less(a, b lua.LValue) bool {
	reserve(s.l, 0)
	if s.before == nil {
		return s.l.LessThan(a, b)
	}
	return lua.LVAsBool(apply(s.l, s.before, a, b))
}

func (s sorter) swap(i, j int) {
	a, b := element(s.t, i), element(s.t, j)
	setElement(s.t, i, b)
	setElement(s.t, j, a)
}

// order swaps items i and j if they are out of order, and reports whether it did.
func (s sorter) order(i, j int) bool {
	wrong := s.less(element(s.t, j), element(s.t, i))
	if wrong {
		s.swap(i, j)
	}
	return wrong
}

func (s sorter) sort(first, last int) {
	for first < last {
		middle := (first + last) / 2
		s.order(first, last)
		if middle > first && !s.order(first, middle) {
			s.order(middle, last)
		}
		if last-first < 3 {
			return
		}
		// Recursing into the smaller part keeps the depth logarithmic.
		if at := s.partition(first, middle, last); at-first < last-at {
			s.sort(first, at-1)
			first = at + 1
		} else {
			s.sort(at+1, last)
			last = at - 1
		}
	}
}

func (s sorter) partition(first, middle, last int) int {
	pivot := element(s.t, middle)
	s.swap(middle, last-1)
	within := func(i int) {
		if i < first || i > last {
			fail(s.l, "invalid order function for sorting")
		}
	}
	for low, high := first+1, last-2; ; low, high = low+1, high-1 {
		for ; s.less(element(s.t, low), pivot); low++ {
			within(low)
		}
		for ; s.less(pivot, element(s.t, high)); high-- {
			within(high)
		}
		if high < low {
			s.swap(last-1, low)
			return low
		}
		s.swap(low, high)
	}
}
