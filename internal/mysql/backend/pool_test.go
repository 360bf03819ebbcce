package backend

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

func TestOnlyACleanConnectionIsReused(t *testing.T) {
	query := func(sql string) func(*netloop.Task, *Conn) {
		return func(task *netloop.Task, c *Conn) { _, _ = c.Query(task, sql) }
	}
	for name, test := range map[string]struct {
		use    func(*netloop.Task, *Conn)
		reused bool
	}{
		"a statement":         {query("DO 1"), true},
		"an ordinary error":   {query("FAIL 1062"), true},
		"a shutdown":          {query("FAIL 1053"), false},
		"an open transaction": {query("BEGIN"), false},
		"an unread reply":     {func(_ *netloop.Task, c *Conn) { c.Send(wire.ComQuery, []byte("DO 1")) }, false},
		"unknown state":       {func(_ *netloop.Task, c *Conn) { c.NoReuse("a test") }, false},
		"a retired server":    {func(_ *netloop.Task, c *Conn) { c.Server.RetireConns() }, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, 1)
			c := f.get(alice)
			f.run(func(task *netloop.Task) { test.use(task, c) })
			f.release(c)
			if reused := f.get(alice) == c; reused != test.reused {
				t.Errorf("reused is %v", reused)
			}
			if s := f.Clients.Status(); s.InUse != 1 || s.Idle != 0 {
				t.Errorf("the pool is %+v", s)
			}
		})
	}
}

func TestAnotherAccountTakesAFreeSlotBeforeItReplacesAConnection(t *testing.T) {
	for limit, wantIdle := range map[int]int{1: 0, 2: 1} {
		f := newFake(t, limit)
		first := f.get(alice)
		f.release(first)
		if f.get(bob) == first {
			t.Error("two accounts shared a connection")
		}
		if s := f.Clients.Status(); s.InUse != 1 || s.Idle != wantIdle {
			t.Errorf("the pool is %+v", s)
		}
	}
}

func TestTheIdleConnectionThatNeedsLeastIsChosen(t *testing.T) {
	f := newFake(t, 3)
	inShop, inBlog := f.get(alice), f.get(alice)
	inShop.RecordUse("shop", 0)
	inBlog.RecordUse("blog", 0)
	f.release(inShop)
	f.release(inBlog)
	if f.get(Want{Profile: alice.Profile, Settings: inShop.Settings}) != inShop {
		t.Error("the connection with equal settings was passed over")
	}
	noDatabase := Want{Profile: alice.Profile, Settings: inShop.Initial}
	if f.get(noDatabase) == inBlog {
		t.Error("a session without a database got a connection with one")
	}
	noDatabase.AnyDatabase = true
	if f.get(noDatabase) != inBlog {
		t.Error("AnyDatabase did not take the idle connection")
	}
}

func TestWaitersAreServedInOrder(t *testing.T) {
	f := newFake(t, 1)
	held := f.get(alice)
	var order []int
	borrower := func(n int) func(*netloop.Task) {
		return func(task *netloop.Task) {
			c, err := f.Clients.Get(task, alice)
			if err != nil {
				t.Error(err)
				return
			}
			order = append(order, n)
			if n == 2 {
				c.NoReuse("the next waiter must get the slot without a connection")
			}
			c.Release()
		}
	}
	f.run(borrower(1), borrower(2), borrower(3), func(*netloop.Task) { held.Release() })
	if s := f.Clients.Status(); !slices.Equal(order, []int{1, 2, 3}) || s.Waits != 3 || s.Idle != 1 || s.InUse != 0 {
		t.Errorf("the order was %v, and the pool is %+v", order, s)
	}
}

func TestAWaiterIsPassedOverOnlyBriefly(t *testing.T) {
	f := newFake(t, 1)
	c := f.get(alice)
	for waited, wantGranted := range map[time.Duration]int{0: 1, maxPassingTime: 0} {
		f.run(func(task *netloop.Task) {
			waiters := []*waiter{{want: bob, task: task, arrived: f.loop.Now() - waited}, {want: alice, task: task}}
			f.Clients.waiters = slices.Clone(waiters)
			f.Clients.put(c, f.loop)
			if waiters[wantGranted].conn != c || !slices.Equal(f.Clients.waiters, []*waiter{waiters[1-wantGranted]}) {
				t.Errorf("after %v, waiter %d was not the one served", waited, wantGranted)
			}
		})
	}
}

func TestAWaitEndsByTimeoutOrInterrupt(t *testing.T) {
	f := newFake(t, 1)
	f.get(alice)
	killed := errors.New("killed")
	f.run(func(task *netloop.Task) {
		_, err := f.Clients.GetWithin(task, alice, time.Millisecond)
		if !IsPoolFull(err) || !wire.HasCode(err, wire.CodeTooManyConnections) {
			t.Errorf("a timeout gave %v", err)
		}
		f.loop.Post(func() {
			task.Interrupt = killed
			task.Wake()
		})
		if _, err := f.Clients.Get(task, alice); !errors.Is(err, killed) {
			t.Errorf("an interrupt gave %v", err)
		}
	})
	if s := f.Clients.Status(); s.Waiting != 0 || s.Timeouts != 1 || s.InUse != 1 {
		t.Errorf("the pool is %+v", s)
	}
}

func TestResizing(t *testing.T) {
	f := newFake(t, 1)
	first := f.get(alice)
	var second *Conn
	f.run(
		func(task *netloop.Task) { second, _ = f.Clients.Get(task, alice) },
		func(*netloop.Task) { f.Clients.resize(2, time.Minute) },
	)
	if second == nil {
		t.Fatal("a larger limit did not serve the waiter")
	}
	f.Clients.resize(1, time.Minute)
	f.release(first)
	f.release(second)
	if s := f.Clients.Status(); s.Idle != 1 || s.InUse != 0 {
		t.Errorf("after shrinking, the pool is %+v", s)
	}
	f.Close()
	if s := f.Clients.Status(); s.Idle != 0 || s.InUse != 0 {
		t.Errorf("after closing, the pool is %+v", s)
	}
}
