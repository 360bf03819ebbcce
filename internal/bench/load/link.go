package load

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/carpooldb/carpool/internal/netloop"
)

// controlTimeout is how long each step of preparing or cleaning a target may take.
const controlTimeout = 10 * time.Second

var epoch = time.Now()

func clock() time.Duration { return time.Since(epoch) }

// A link is a connection that one task reads.
type link struct {
	*netloop.Conn
	task   *netloop.Task
	target *Target
	window int
}

// Feed is never called, since the connection stays paused.
func (*link) Feed([]byte) (int, error) { return 0, nil }
func (*link) Closed(error)             {}

func dial(t *netloop.Task, target *Target, window int, timeout time.Duration) (l *link, err error) {
	l = &link{task: t, target: target, window: window}
	if l.Conn, err = netloop.Dial(t, target.Address, timeout, l); err != nil {
		return nil, err
	}
	l.SetTimeout(timeout)
	if target.Scheme != "mysql" { // which begins in the clear
		if err = l.secure(); err != nil {
			l.Abort(err)
		}
	}
	return l, err
}

func (l *link) secure() error {
	if l.target.TLS == nil {
		return nil
	}
	return l.StartTLS(l.task, tls.Client, l.target.TLS)
}

// control runs a job on a connection of its own.
func control(ctx context.Context, target Target, window int, job func(*link) error) error {
	group, err := netloop.Start(netloop.Options{Loops: 1, NoDelay: true})
	if err != nil {
		return err
	}
	defer group.Close()
	defer context.AfterFunc(ctx, group.Close)()
	err = errors.New("it was cut short")
	<-group.Loops()[0].Spawn(func(t *netloop.Task) {
		var l *link
		if l, err = dial(t, &target, window, controlTimeout); err == nil {
			err = job(l)
		}
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
