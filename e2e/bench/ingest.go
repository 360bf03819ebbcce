package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/testbed"
)

type ingestCase string

const (
	discardCase ingestCase = "ingest-discard"
	tableCase   ingestCase = "ingest-table"

	ingestClients = 100
	eventTable    = "bench.events"
)

const ingestConfig = "ingest: {listen: %q, anonymous: t, topics: [{name: t, sink: %s}]}\n%s"

// An ingestRig has two targets: the peer, and then Carpool.
type ingestRig struct {
	targets []target
	server  *testbed.Server // nil when events are discarded
	db      *sql.DB
	about   string
	stops   []func()
}

func (r *ingestRig) start(ctx context.Context, name ingestCase, flavor testbed.Flavor) (err error) {
	var addrs [2]string
	for i := 0; i < len(addrs) && err == nil; i++ {
		addrs[i], err = testbed.FreeAddr()
	}
	sink, others := "discard", ""
	if err == nil && name == discardCase {
		err = r.startBaseline(ctx, addrs[1])
	} else if err == nil {
		if err = r.startServer(ctx, flavor); err == nil {
			sink, others = "table, table: "+eventTable, fmt.Sprintf(mysqlSection, addrs[1], node("n1", r.server, ""))
		}
	}
	if err != nil {
		return err
	}
	own, err := startConfigured(ctx, addrs[0], fmt.Appendf(nil, ingestConfig, addrs[0], sink, others))
	if err != nil {
		return err
	}
	r.targets, r.stops = append(r.targets, target{name: carpool, addr: addrs[0], proxy: own}), append(r.stops, own.stop)
	client, err := frame.Dial(ctx, addrs[0], frame.Options{Topic: "t"})
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Submit(ctx, nil) // after which there is a table
}

func (r *ingestRig) startBaseline(ctx context.Context, addr string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	plain, err := launch(ctx, addr, "", self, baselineCommand, addr)
	if err == nil {
		r.targets, r.stops = []target{{name: "plain", addr: addr, proxy: plain}}, append(r.stops, plain.stop)
		r.about = "Plain is a Go server with a goroutine for each connection, bufio and sync.Pool."
	}
	return err
}

func (r *ingestRig) startServer(ctx context.Context, flavor testbed.Flavor) (err error) {
	args := []string{"--innodb-flush-log-at-trx-commit=1", "--innodb-doublewrite=1", "--innodb-buffer-pool-size=1G", "--innodb-log-file-size=512M"}
	if flavor == testbed.MySQL {
		args[len(args)-1] = "--innodb-redo-log-capacity=512M"
	}
	if r.server, err = testbed.Start(ctx, flavor, testbed.Options{Args: args}); err != nil {
		return err
	}
	r.targets, r.stops = []target{{name: direct, addr: r.server.Addr}}, append(r.stops, r.server.Stop)
	r.about = fmt.Sprintf("Direct is connections that each insert one row at a time, prepared. Every commit is synced, on %s.", flavor)
	if r.db, err = sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/", testbed.AdminUser, testbed.AdminPassword, r.server.Addr)); err != nil {
		return err
	}
	r.db.SetMaxIdleConns(ingestClients)
	return r.server.Exec(ctx, "CREATE DATABASE bench")
}

func (c ingestCase) run(ctx context.Context, opts options, results, progress io.Writer) error {
	r := &ingestRig{}
	defer func() {
		for _, stop := range slices.Backward(r.stops) {
			stop()
		}
	}()
	if err := r.start(ctx, c, opts.server); err != nil {
		return err
	} else if opts.hold {
		fmt.Fprintf(results, "\ncarpool: %s, pid %d\n", r.targets[1].addr, r.targets[1].proxy.pid())
		return hold(ctx, results)
	}
	peer := r.targets[0].name
	fmt.Fprintf(results, "Clients keep up to %d events of %d bytes unacknowledged and check every ack, in %s.\n%s\n\n", 2*burst, eventBytes, opts.describeRounds(), r.about)
	fmt.Fprintf(results, "| Clients | Target  | Events/s | Spread | × %-6s | Own µs/event | Database µs/event |\n", peer)
	fmt.Fprintln(results, "|--------:|---------|---------:|-------:|---------:|-------------:|------------------:|")
	for _, clients := range opts.clientsOr(ingestClients) {
		spec := loadSpec{name: string(c), clients: clients, duration: opts.duration}
		samples, err := runRounds(r.targets, opts.rounds, spec, progress, func(t target, spec loadSpec) (sample, error) { return r.measure(ctx, t, spec) })
		if err != nil {
			return err
		}
		for _, t := range r.targets {
			own := samples[t.name]
			fmt.Fprintf(results, "| %7d | %-7s | %8.0f | %5.0f%% | %8.2f | %12.3f | %17.1f |\n", clients, t.name,
				median(figures(own, rate)), 100*spread(own), medianRatio(own, samples[peer], rate),
				median(figures(own, func(s sample) float64 { return s.proxyMicros })), median(figures(own, func(s sample) float64 { return s.serverMicros })))
		}
	}
	return nil
}

func (r *ingestRig) cpu(t target) (used cpuUsed, err error) {
	if t.proxy != nil {
		used.proxy, err = processCPU(t.proxy.pid())
	}
	if err == nil && r.server != nil {
		used.server, err = processCPU(r.server.PID())
	}
	return used, err
}

// measure begins with an empty table, and ends by counting its rows.
func (r *ingestRig) measure(ctx context.Context, t target, spec loadSpec) (sample, error) {
	if r.server != nil {
		if err := r.server.Exec(ctx, "TRUNCATE "+eventTable); err != nil {
			return sample{}, err
		}
	}
	before, err := r.cpu(t)
	if err != nil {
		return sample{}, err
	}
	events, perSecond, err := together(spec.clients, spec.duration, func(client int, deadline time.Time) (int, error) {
		if t.name == direct {
			return insertSingly(ctx, r.db, client, deadline)
		}
		return pipeline(t.addr, deadline)
	})
	if err != nil {
		return sample{}, fmt.Errorf("%.500w", err)
	}
	after, err := r.cpu(t)
	if rows := events; err == nil && r.server != nil {
		if err = r.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+eventTable).Scan(&rows); err == nil && rows != events {
			err = fmt.Errorf("%d events were acknowledged, and the table has %d", events, rows)
		}
	}
	return newSample(sysbenchResult{perSecond: perSecond, queries: float64(events)}, before, after), err
}
