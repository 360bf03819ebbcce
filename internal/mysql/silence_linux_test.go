package mysql_test

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// silence makes the kernel drop every packet for the connections that are open now. So it is after a managed
// failover, in which the old machine vanishes and its address leads to another.
func (tp *tap) silence(t *testing.T) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	dropAll := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}
	for _, conn := range tp.conns {
		raw, err := conn.(*net.TCPConn).SyscallConn()
		must(t, err)
		// Control fails for a connection that has been closed, which needs no filter.
		_ = raw.Control(func(fd uintptr) {
			must(t, unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &dropAll}))
		})
	}
}

func TestAVanishedServerFreesThePool(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		tp := newTap(t, c.n1.Addr)
		p := c.proxy(t, setup{nodes: []string{tp.addr}, node: "max_connections: 1, connect_timeout: 1s"})
		app := connect(t, p.addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		app.expect("SELECT SLEEP(4)", "0") // this is longer than a server may be silent

		app.run("DO 1") // The pool now checks the connection, and so would not find it dead before the next statement.
		tp.silence(t)
		app.query("INSERT INTO t VALUES (2)").expectError(t, wire.CodeConnectionLost, "timed out")
		app.run("INSERT INTO t VALUES (3)")
		app.expect("SELECT id FROM t ORDER BY id", "1; 3")
	})
}
