package script

import (
	"runtime"
	"runtime/metrics"

	lua "github.com/yuin/gopher-lua"
)

const (
	// maxMemory is how much the heap may grow while one program runs.
	maxMemory = 256 << 20
	// The heap is looked at whenever about this much may have been allocated.
	lookEvery = 1 << 20
	// valueCost is a generous guess at what an instruction, or a decoded value, allocates.
	valueCost = 1 << 10
	// sourceCost is what compiling allocates for a byte.
	sourceCost = 32
)

// A meter follows the heap's growth during a run. Go cannot say what one goroutine holds, but little else runs meanwhile.
type meter struct {
	limit int
	// base is 0 until the first look, which a short script never comes to.
	base, unseen int
	sample       [1]metrics.Sample
}

func (m *meter) read(name string) int {
	m.sample[0].Name = name
	metrics.Read(m.sample[:])
	return int(m.sample[0].Value.Uint64())
}

// growth is as of the latest collection.
func (m *meter) growth() int {
	if m.base == 0 {
		m.base = m.read("/memory/classes/heap/objects:bytes")
	}
	return max(m.read("/gc/heap/live:bytes")-m.base, 0)
}

// admits reports whether there is room for more bytes.
func (m *meter) admits(bytes int) bool {
	if m.unseen += bytes; m.unseen < lookEvery {
		return true
	}
	if m.unseen = 0; m.growth()+bytes <= m.limit {
		return true
	}
	runtime.GC() // some of that may have died since
	return m.growth()+bytes <= m.limit
}

func statusOf(l *lua.LState) *status { return l.Context().(*status) }

// reserve ends the program unless it may have more bytes. It is also where a long library call hears a kill.
func reserve(l *lua.LState, bytes int) {
	s := statusOf(l)
	if s.charge(bytes); s.stopped.Load() != nil {
		fail(l, "%v", s.Err())
	}
}

// checkLength is for a string that is being built, and that giveText will account for.
func checkLength(l *lua.LState, length int) {
	if s := statusOf(l); length > s.meter.limit || s.stopped.Load() != nil {
		reserve(l, length)
	}
}

func giveText[T string | []byte](l *lua.LState, text T) int {
	reserve(l, len(text))
	return give(l, lua.LString(text))
}
