package faults

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

var (
	// dumpedAccount matches one row of an INSERT: the id, the balance and the memo.
	dumpedAccount = regexp.MustCompile(`\((\d+),(-?\d+),'[ \d]*'\)`)
	// The dump programs print an error's code as "Error 1213:", "Got error: 1213:" or "(1213)".
	dumpErrorCode = regexp.MustCompile(`(?i)(?:error:? |\()(\d{4})[:)]`)
)

// dumpKind reads the accounts with the flavor's own dump program.
func dumpKind(t *testing.T, c *cluster) readKind {
	name := "mariadb-dump"
	options := []string{"--single-transaction", "--no-tablespaces"}
	if c.flavor == testbed.MySQL {
		name = "mysqldump"
		// To note the server's GTIDs, mysqldump would lock all tables, which the clients' account may not do.
		options = append(options, "--set-gtid-purged=OFF")
	}
	program := findProgram(t, c.nodes[0].servers[0], name)
	read := func(ctx context.Context, p *proxy) ([][]string, error) {
		return dumpAccounts(ctx, p, program, options)
	}
	return readKind{name: name, read: read, rows: soakAccounts, dump: true}
}

// findProgram looks beside the server's client, then among the installed tools, and then in PATH.
func findProgram(t *testing.T, server *testbed.Server, name string) string {
	for _, dir := range []string{filepath.Dir(server.Client()), filepath.Join(harness.ToolsCache(t), "bin"), ""} {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed: run scripts/install clients", name)
	return ""
}

// dumpAccounts returns the id and the balance of each account in a dump.
func dumpAccounts(ctx context.Context, p *proxy, program string, options []string) (rows [][]string, err error) {
	host, port, err := net.SplitHostPort(p.process().Addr)
	if err != nil {
		return nil, err
	}
	args := []string{"--no-defaults", "--host=" + host, "--port=" + port, "--user=" + appUser}
	args = append(args, options...)
	args = append(args, "bank", "accounts")
	cmd := harness.Command(ctx, program, args...)
	cmd.Env = append(cmd.Environ(), "MYSQL_PWD="+appPassword)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	dump, err := cmd.Output()
	if err != nil {
		return nil, dumpError(err, complaints.String())
	}
	for _, match := range dumpedAccount.FindAllStringSubmatch(string(dump), -1) {
		rows = append(rows, match[1:])
	}
	return rows, nil
}

// dumpError gives a failed dump the error code that it printed, so that it is counted like other failed reads.
func dumpError(exit error, complaints string) error {
	match := dumpErrorCode.FindStringSubmatch(complaints)
	if match == nil {
		return fmt.Errorf("%w: %s", exit, complaints)
	}
	code, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
	return &mysql.MySQLError{Number: uint16(code), Message: complaints}
}
