package netloop

import (
	"slices"
	"testing"
	"time"
)

const mebibyte = 1 << 20

func TestClaimsShareAThirdOfWhatStoredDataLeaves(t *testing.T) {
	b := &Budget{limit: 480 * mebibyte}
	large, small := Claim{Budget: b}, Claim{Budget: b}
	if !large.Use(140*mebibyte) || large.Use(1) || b.Room() != 0 {
		t.Errorf("a large claim has %d bytes", b.Taken())
	}
	if !small.Use(smallClaim) || small.Use(1) {
		t.Errorf("a small claim has %d bytes", small.Used())
	}
	large.Set(0)
	small.Set(0)
	b.SetStored(240 * mebibyte)
	if b.Taken() != 0 || b.Room() != 70*mebibyte {
		t.Errorf("%d bytes are taken, and there is room for %d", b.Taken(), b.Room())
	}
}

func TestWorkThatHoldsMemoryGoesFirst(t *testing.T) {
	g, err := Start(Options{Loops: 1, MemoryLimit: 480 * mebibyte})
	must(t, err)
	defer g.Close()
	loop := g.Loops()[0]
	running, growing, newcomer := Claim{Budget: g.Memory}, Claim{Budget: g.Memory}, Claim{Budget: g.Memory}
	running.Set(100 * mebibyte)
	growing.Set(10 * mebibyte)
	var order []string
	reserve := func(name string, c *Claim, bytes int) <-chan struct{} {
		return loop.Spawn(func(task *Task) {
			if c.Reserve(task, loop.Now()+time.Minute, bytes, bytes) {
				order = append(order, name)
			}
		})
	}
	<-reserve("too large ever to fit", &Claim{Budget: g.Memory}, 121*mebibyte)
	grown, admitted := reserve("growing", &growing, 100*mebibyte), reserve("newcomer", &newcomer, 10*mebibyte)
	blocked := Claim{Budget: g.Memory}
	blocked.Set(15 * mebibyte)
	<-reserve("would deadlock", &blocked, 100*mebibyte)
	run(loop, func(*Task) { blocked.Set(0) })
	<-reserve("small", &Claim{Budget: g.Memory}, 100)
	run(loop, func(*Task) {
		if running.Use(2 * mebibyte) {
			t.Error("a claim overtook those that wait")
		}
		running.Set(0)
	})
	<-grown
	<-admitted
	if want := []string{"small", "growing", "newcomer"}; !slices.Equal(order, want) {
		t.Errorf("got %q, want %q", order, want)
	}
}
