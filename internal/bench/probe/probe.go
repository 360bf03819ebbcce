// Package probe observes a benchmark's target without sending it load: the CPU time of its processes, its status counters
// and its Go profiles.
package probe

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/carpooldb/carpool/internal/self"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

// clockTick is the unit of /proc's times, whatever the kernel's own tick.
const clockTick = 10 * time.Millisecond

// A Usage is a process's CPU time so far.
type Usage struct {
	Name         string
	User, System time.Duration
}

func OwnUsage() Usage {
	user, system := self.CPUTime()
	return Usage{"", user, system}
}

// UsageOf reads a process's CPU time from Linux's /proc.
func UsageOf(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	var stat procfs.ProcStat
	if err == nil {
		stat, err = proc.Stat()
	}
	if err != nil {
		return Usage{}, fmt.Errorf("process %d: %w", pid, err)
	}
	return Usage{stat.Comm, time.Duration(stat.UTime) * clockTick, time.Duration(stat.STime) * clockTick}, nil
}

// Listener returns the process that listens on a loopback address or a Unix socket, or 0 if it cannot be seen.
func Listener(address string) int {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	var sockets []string
	for _, inode := range listeningInodes(fs, address) {
		sockets = append(sockets, fmt.Sprintf("socket:[%d]", inode))
	}
	if sockets == nil {
		return 0
	}
	processes, _ := fs.AllProcs()
	for _, proc := range processes {
		open, _ := proc.FileDescriptorTargets() // another user's process cannot be read
		if slices.ContainsFunc(open, func(target string) bool { return slices.Contains(sockets, target) }) {
			return proc.PID
		}
	}
	return 0
}

func listeningInodes(fs procfs.FS, address string) (inodes []uint64) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		if all, err := fs.NetUNIX(); err == nil {
			for _, socket := range all.Rows {
				if socket.Path == path {
					inodes = append(inodes, socket.Inode)
				}
			}
		}
		return inodes
	}
	const listening = 10
	host, port, _ := net.SplitHostPort(address)
	ip := net.ParseIP(host)
	if host != "localhost" && !ip.IsLoopback() {
		return nil
	}
	v4, _ := fs.NetTCP()  //nolint:staticcheck // netlink is faster, but this is read once
	v6, _ := fs.NetTCP6() //nolint:staticcheck // likewise
	for _, socket := range append(v4, v6...) {
		here := socket.LocalAddr.IsUnspecified() || socket.LocalAddr.Equal(ip) || ip == nil && socket.LocalAddr.IsLoopback()
		if socket.St == listening && here && strconv.FormatUint(socket.LocalPort, 10) == port {
			inodes = append(inodes, socket.Inode)
		}
	}
	return inodes
}

const statusTimeout = 10 * time.Second

// counters matches the status variables that count events. The change in a gauge says nothing about a request.
var counters = regexp.MustCompile(`^(Com_|Handler_|Select_|Sort_|Created_tmp_|Bytes_|Opened_|Table_locks_|Aborted_|Binlog_(group_)?commits$|` +
	`Innodb_(rows_|row_lock_(waits|time)$|deadlocks|data_(reads|writes|fsyncs)|log_(waits|writes)|os_log_(fsyncs|written)|buffer_pool_(reads|read_requests|wait_free))|` +
	`(Questions|Connections|Threads_created|Slow_queries)$)`)

// Status reads a MySQL server's counters.
func Status(ctx context.Context, db *sql.DB) (map[string]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	_, rows, err := sqlclient.Query(ctx, db, "SHOW GLOBAL STATUS")
	values := map[string]int64{}
	for _, row := range rows {
		name, text := row[0], row[len(row)-1]
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && counters.MatchString(name) {
			values[name] = n
		}
	}
	return values, err
}
