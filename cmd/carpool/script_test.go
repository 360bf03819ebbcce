package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/carpooldb/carpool/internal/testbed"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // or else each command takes a second to exit
	testscript.Main(m, map[string]func(){"carpool": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":  exits,
			"server": server,
		},
	})
}

// exits STATUS PROGRAM ARGS... runs a program and wants that exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// server STATEMENTS... starts a real server, runs the statements and sets $SERVER.
func server(ts *testscript.TestScript, _ bool, statements []string) {
	node, err := startNode(context.Background())
	ts.Check(err)
	ts.Defer(node.Stop)
	ts.Check(node.Exec(context.Background(), statements...))
	ts.Setenv("SERVER", node.Addr)
}

func startNode(ctx context.Context) (*testbed.Server, error) {
	flavors, err := testbed.Flavors()
	if err != nil {
		return nil, err
	}
	return testbed.Start(ctx, flavors[0], testbed.Options{})
}
