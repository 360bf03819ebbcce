package testbed

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantPrimary checks the roles, and that a write on the primary reaches every running member.
func wantPrimary(t *testing.T, s *Set, want *Server) {
	t.Helper()
	got, err := s.Primary(t.Context())
	must(t, err)
	if got != want {
		t.Fatalf("primary = %s, want %s", got.Addr, want.Addr)
	}
	mustExec(t, want, "CREATE DATABASE IF NOT EXISTS shop",
		"CREATE TABLE IF NOT EXISTS shop.t (id SERIAL PRIMARY KEY)", "INSERT INTO shop.t VALUES ()")
	const count = "SELECT COUNT(*) FROM shop.t"
	rows, err := want.value(t.Context(), count)
	must(t, err)
	must(t, s.Sync(t.Context()))
	for _, member := range s.runningExcept(want) {
		wantValue(t, member, count, rows)
		wantReadOnly(t, member)
	}
}

func wantReadOnly(t *testing.T, s *Server) {
	t.Helper()
	wantValue(t, s, "SELECT @@"+dialects[s.Flavor].readOnly, "1")
}

func wantTimeout(t *testing.T, wait func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want a timeout", err)
	}
}

func TestReplicated(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		ctx := t.Context()
		s, err := StartReplicated(ctx, flavor, 2, Options{})
		must(t, err)
		t.Cleanup(s.Stop)
		a, b, c := s.Members[0], s.Members[1], s.Members[2]
		wantPrimary(t, s, a)
		if s.Promote(ctx, b) == nil || s.Delay(ctx, a, time.Second) == nil || s.Delay(ctx, b, time.Millisecond) == nil {
			t.Fatal("accepted a second primary, a delayed primary or a fraction of a second")
		}

		must(t, s.Delay(ctx, c, time.Hour))
		mustExec(t, a, "INSERT INTO shop.t VALUES ()")
		wantTimeout(t, s.Sync)
		must(t, s.Delay(ctx, c, 0))

		must(t, s.Switchover(ctx, b))
		must(t, s.Sync(ctx)) // before any write, the old primary has only its own GTIDs
		must(t, a.Restart(ctx))
		wantReadOnly(t, a)
		b.Freeze()
		must(t, b.Restart(ctx))
		wantPrimary(t, s, b)

		b.Kill()
		must(t, s.Promote(ctx, c))
		wantPrimary(t, s, c)
		must(t, s.Rejoin(ctx, b))
		wantPrimary(t, s, c)

		c.Freeze()
		wantTimeout(t, c.DB().PingContext)
		must(t, s.Promote(ctx, a))
		must(t, s.Rejoin(ctx, c))
		wantPrimary(t, s, a)
		a.Freeze() // Stop must cope
	})
}

func TestGroup(t *testing.T) {
	flavors, err := Flavors()
	must(t, err)
	if !slices.Contains(flavors, MySQL) {
		t.Skip("needs mysql in " + flavorsVariable)
	}
	ctx := t.Context()
	s, err := StartGroup(ctx, Options{})
	must(t, err)
	t.Cleanup(s.Stop)
	wantPrimary(t, s, s.Members[0])

	second := s.Members[1]
	must(t, s.Switchover(ctx, second))
	wantPrimary(t, s, second)

	must(t, second.Restart(ctx))
	wantReadOnly(t, second)
	must(t, s.Rejoin(ctx, second))
	elected, err := s.Primary(ctx)
	must(t, err)
	if elected == second {
		t.Error("the restarted member is still the primary")
	}
	wantPrimary(t, s, elected)
}
