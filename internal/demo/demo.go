// Package demo runs a small sharded cluster on throwaway servers and shows
// where statements go, and events as they arrive.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	user     = "app"
	password = "secret"
	database = "shop"

	preferredAddress = "127.0.0.1:9696"
	preferredIngest  = "127.0.0.1:8888"
)

// Options says where the demo listens and writes, and how it starts a proxy.
type Options struct {
	Listen     string    // empty for 127.0.0.1:9696, or a free port if that is taken
	Out        io.Writer // the tour and how to connect
	Progress   io.Writer
	StartProxy func(*config.Config) (address, ingest string, stop func(), err error)
}

// Run keeps the cluster up until ctx ends, and leaves nothing behind. Being
// interrupted is how it is meant to end, so that is no error at any stage.
func Run(ctx context.Context, opts Options) error {
	if err := run(ctx, opts); ctx.Err() == nil {
		return err
	}
	return nil
}

func run(ctx context.Context, opts Options) error {
	if opts.Listen != "" {
		if err := config.CheckListenFlag(opts.Listen); err != nil {
			return err
		}
	}
	flavors, err := testbed.Flavors()
	if err != nil {
		return err
	}
	fmt.Fprintf(opts.Progress, "Starting two %s servers...\n", flavors[0])
	nodes, stopNodes, err := startNodes(ctx, flavors[0])
	defer stopNodes()
	if err != nil {
		return err
	}
	cfg, err := clusterConfig(nodes, opts.Listen)
	if err != nil {
		return err
	}
	address, ingest, stopProxy, err := opts.StartProxy(cfg)
	if err != nil {
		return err
	}
	defer stopProxy()

	fmt.Fprintf(opts.Out, "Carpool is on %s, in front of n1 (%s) and n2 (%s).\n", address, nodes[0].Addr, nodes[1].Addr)
	db, err := open(address)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := tour(ctx, opts.Out, db); err != nil {
		return err
	}
	vans, err := startFleet(ctx, opts.Out, db, ingest)
	if err != nil {
		return err
	}
	defer vans.stop()
	fmt.Fprintf(opts.Out, "\nConnect with:\n\n  %s\n\nSend an event with:\n\n  %s\n\nCtrl-C stops everything and removes the data.\n",
		connectCommand(nodes[0].Client(), address), sendCommand(ingest))
	vans.drive(ctx)
	fmt.Fprintln(opts.Progress, "Cleaning up...")
	return nil
}

// startNodes returns a stop that is needed even after an error, when one of
// the two may be running.
func startNodes(ctx context.Context, flavor testbed.Flavor) (nodes [2]*testbed.Server, stop func(), err error) {
	var errs [len(nodes)]error
	var starting sync.WaitGroup
	for i := range nodes {
		starting.Go(func() {
			if nodes[i], errs[i] = testbed.Start(ctx, flavor, testbed.Options{}); errs[i] == nil {
				errs[i] = createAccount(ctx, nodes[i])
			}
		})
	}
	starting.Wait()
	stop = func() {
		for _, node := range nodes {
			if node != nil {
				node.Stop()
			}
		}
	}
	return nodes, stop, errors.Join(errs[:]...)
}

func createAccount(ctx context.Context, node *testbed.Server) error {
	return node.Exec(ctx,
		"CREATE DATABASE "+database+" CHARACTER SET utf8mb4",
		fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", user, password),
		fmt.Sprintf("GRANT ALL ON %s.* TO %s", database, user))
}

const configTemplate = `
mysql:
  listen: %q
  users:
    - {name: ` + user + `, password: ` + password + `}
  nodes:
    - {name: n1, primary: %q, user: ` + testbed.AdminUser + `, password: ` + testbed.AdminPassword + `}
    - {name: n2, primary: %q, user: ` + testbed.AdminUser + `, password: ` + testbed.AdminPassword + `}
  tables:
    - {name: ` + database + `.customers, key: id, shards: 8}
    - {name: ` + database + `.orders, key: customer_id, shards: 8}
    - {name: ` + database + `.readings, key: client, shards: 4}
ingest:
  listen: %q
  topics:
    - {name: readings, sink: table, table: ` + database + `.readings, format: json}
`

func clusterConfig(nodes [2]*testbed.Server, listen string) (*config.Config, error) {
	if listen == "" {
		listen = freeOrAnyPort(preferredAddress)
	}
	return config.Parse("demo", fmt.Appendf(nil, configTemplate, listen, nodes[0].Addr, nodes[1].Addr, freeOrAnyPort(preferredIngest)), nil)
}

// freeOrAnyPort tries a plain listener first: with SO_REUSEPORT the proxy's
// own could succeed by sharing the port with another Carpool.
func freeOrAnyPort(address string) string {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "127.0.0.1:0"
	}
	listener.Close()
	return address
}

// connectCommand takes the path of a client, or "" if none is installed.
func connectCommand(client, address string) string {
	if _, err := exec.LookPath("mysql"); err == nil || client == "" {
		client = "mysql"
	} else if _, err := exec.LookPath(filepath.Base(client)); err == nil {
		client = filepath.Base(client)
	}
	_, target := config.SplitAddress(address)
	server := "-S " + target
	if host, port, err := net.SplitHostPort(target); err == nil {
		if host == "localhost" { // which the client takes to mean its default socket
			host = "127.0.0.1"
		}
		server = fmt.Sprintf("-h %s -P %s", host, port)
	}
	return fmt.Sprintf("%s %s -u %s -p%s %s", client, server, user, password, database)
}
