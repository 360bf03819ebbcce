// Package ingest is the ingest door: it takes framed events, and acknowledges each once its sink has stored it.
package ingest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/ingest/sink"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Backends are the ways into the other doors. One is nil if its door is not configured.
type Backends struct {
	MySQL func() (net.Conn, error)
	KV    func() sink.Store
}

// A Door is a running ingest server. One goroutine at a time may change it.
type Door struct {
	group     *netloop.Group
	log       *slog.Logger
	backends  Backends
	config    atomic.Pointer[config.Ingest]
	listeners netloop.Listeners
	sessions  []map[*session]struct{} // by loop
	connected atomic.Int64

	topics atomic.Pointer[map[string]*topic]
	// made has every topic there has been, by its settings but the token. Connections may still use any.
	made map[config.Topic]*topic

	// Anonymous clients' names start alike within a run, and differ between runs and machines.
	namePrefix string
	named      atomic.Uint64

	running context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup
}

// Start listens at once. A sink that is out of reach is no error: its events are to be resent.
func Start(group *netloop.Group, cfg *config.Ingest, backends Backends, log *slog.Logger) (_ *Door, err error) {
	d := &Door{group: group, log: log, backends: backends, made: map[config.Topic]*topic{}, namePrefix: "anon-" + rand.Text()[:13] + "-"}
	d.running, d.cancel = context.WithCancel(context.Background())
	for range group.Loops() {
		d.sessions = append(d.sessions, map[*session]struct{}{})
	}
	if err = d.Reload(cfg); err == nil {
		d.listeners, err = group.ListenAll(cfg.Listen, d.accept)
	}
	if err != nil {
		d.Shutdown(context.Background())
		return nil, err
	}
	return d, nil
}

// Reload applies all but the addresses. A connection whose topic or token has changed is closed, after its acks.
func (d *Door) Reload(cfg *config.Ingest) error {
	topics := map[string]*topic{}
	for _, settings := range cfg.Topics {
		if settings.Token = ""; d.made[settings] == nil {
			t, err := d.newTopic(settings)
			if err != nil {
				return fmt.Errorf("topic %s: %w", settings.Name, err)
			}
			d.made[settings] = t
		}
		topics[settings.Name] = d.made[settings]
	}
	d.topics.Store(&topics)
	d.config.Store(cfg)
	d.eachSession(func(s *session) {
		if s.topic != nil && s.topic != d.topicFor(s.login) {
			s.leave()
		}
	})
	return nil
}

func (d *Door) eachSession(visit func(*session)) {
	d.group.Each(func(loop *netloop.Loop) {
		for s := range d.sessions[loop.Index()] {
			visit(s)
		}
	})
}

func (d *Door) newTopic(settings config.Topic) (t *topic, err error) {
	t = &topic{door: d, name: settings.Name, counters: new(counters), warned: map[string]time.Time{}}
	for _, former := range d.made {
		if former.name == t.name {
			t.counters = former.counters
		}
	}
	switch settings.Sink {
	case config.SinkStream:
		t.sink = sink.NewStream(d.backends.KV(), settings.Stream, settings.MaxLength)
	case config.SinkTable:
		if t.sink, err = sink.NewTable(settings, d.backends.MySQL); err == nil {
			d.working.Go(func() { t.store(nil) }) // so that a fault is logged before any event meets it
		}
	}
	return t, err
}

// topicFor takes nil for a client that sent no Conn, and returns nil to refuse. A topic without a token takes any.
func (d *Door) topicFor(login *frame.Login) *topic {
	if login == nil {
		return (*d.topics.Load())[d.config.Load().Anonymous]
	}
	all := d.config.Load().Topics
	i := slices.IndexFunc(all, func(t config.Topic) bool { return t.Name == login.Topic })
	if i < 0 {
		return nil
	}
	given, wanted := sha256.Sum256([]byte(login.Token)), sha256.Sum256([]byte(all[i].Token))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 && all[i].Token != "" {
		return nil
	}
	return (*d.topics.Load())[login.Topic]
}

func (d *Door) anonymousName() string { return d.namePrefix + strconv.FormatUint(d.named.Add(1), 10) }

// Addrs returns the addresses in use, with the chosen ports in place of 0.
func (d *Door) Addrs() []string { return d.listeners.Addrs() }

// Shutdown stores and acknowledges the events that it has taken, until ctx ends. The other doors must outlast it.
func (d *Door) Shutdown(ctx context.Context) {
	const pause = 5 * time.Millisecond
	d.listeners.Close()
	for d.eachSession((*session).leave); d.connected.Load() > 0 && ctx.Err() == nil; d.eachSession((*session).leave) {
		time.Sleep(pause)
	}
	d.eachSession(func(s *session) { s.conn.Abort(netloop.ErrStopped) })
	d.cancel()
	d.working.Wait()
	for _, t := range d.made {
		if t.sink != nil {
			t.sink.Close()
		}
	}
}
