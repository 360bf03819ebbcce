// Package ingest is the ingest door: it takes framed events, and acknowledges each once its sink has stored it.
package ingest

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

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
	log       *slog.Logger
	backends  Backends
	era       atomic.Pointer[era]
	listeners netloop.Listeners
	sessions  *netloop.Roster[*session]

	// Anonymous clients' names start alike within a run, and differ between runs and machines.
	namePrefix string
	named      atomic.Uint64

	running context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup
}

// Start listens at once. A sink that is out of reach is no error: its events are to be resent.
func Start(group *netloop.Group, cfg *config.Ingest, backends Backends, log *slog.Logger) (_ *Door, err error) {
	d := &Door{sessions: netloop.NewRoster[*session](group), log: log, backends: backends, namePrefix: "anon-" + rand.Text()[:13] + "-"}
	d.running, d.cancel = context.WithCancel(context.Background())
	d.era.Store(&era{})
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
	former, next := d.era.Load(), &era{cfg, map[string]route{}}
	for _, settings := range cfg.Topics {
		r := route{former.routes[settings.Name].topic, settings.Token}
		if settings.Token = ""; r.topic == nil || r.topic.settings != settings {
			store, err := d.openSink(settings)
			if err != nil {
				next.retireTopics(former)
				return fmt.Errorf("topic %s: %w", settings.Name, err)
			}
			r.topic = newTopic(d, settings, store, r.topic)
		}
		next.routes[settings.Name] = r
	}
	d.era.Store(next)
	d.sessions.Each(func(s *session) {
		if s.topic != nil && s.topic != next.topicFor(s.login) {
			s.leave()
		}
	})
	former.retireTopics(next)
	return nil
}

// openSink returns nil to discard.
func (d *Door) openSink(settings config.Topic) (sink.Sink, error) {
	switch settings.Sink {
	case config.SinkStream:
		return sink.NewStream(d.backends.KV(), settings.Stream, settings.MaxLength), nil
	case config.SinkTable:
		return sink.NewTable(settings, d.backends.MySQL)
	}
	return nil, nil
}

func (d *Door) anonymousName() string { return d.namePrefix + strconv.FormatUint(d.named.Add(1), 10) }

// Addrs returns the addresses in use, with the chosen ports in place of 0.
func (d *Door) Addrs() []string { return d.listeners.Addrs() }

// Shutdown stores and acknowledges the events that it has taken, until ctx ends. The other doors must outlast it.
func (d *Door) Shutdown(ctx context.Context) {
	d.listeners.Close()
	d.sessions.Drain(ctx, (*session).leave)
	d.cancel()
	d.era.Load().retireTopics(&era{})
	d.working.Wait()
}
