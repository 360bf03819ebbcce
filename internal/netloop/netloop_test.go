package netloop

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func onEachDriver(t *testing.T, test func(*testing.T, *Group)) {
	drivers := []Driver{Portable}
	if runtime.GOOS == "linux" {
		drivers = append(drivers, Auto, Epoll)
	}
	for _, driver := range drivers {
		t.Run(string(driver), func(t *testing.T) {
			g, err := Start(Options{Loops: 2, Driver: driver, NoDelay: true})
			must(t, err)
			t.Cleanup(g.Close)
			test(t, g)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lines echoes each line, and obeys a few.
type lines struct {
	conn   *Conn
	closed chan error
}

func (h *lines) Feed(in []byte) (int, error) {
	end := bytes.IndexByte(in, '\n') + 1
	switch string(in[:end]) {
	case "panic\n":
		panic("asked to")
	case "bad\n":
		h.conn.Write([]byte("refused\n"))
		return end, errors.New("bad line")
	case "timeout\n":
		h.conn.SetTimeout(time.Millisecond)
	default:
		h.conn.Write(in[:end])
	}
	return end, nil
}

func (h *lines) Closed(reason error) {
	if h.closed != nil {
		h.closed <- reason
	}
}

func listen(t *testing.T, g *Group, address string, accept func(*Conn) Handler) string {
	t.Helper()
	ln, err := g.Listen(address, accept)
	must(t, err)
	t.Cleanup(ln.Close)
	return ln.Addr()
}

func echo(c *Conn) Handler { return &lines{conn: c} }

func connect(t *testing.T, address string) net.Conn {
	t.Helper()
	nc, err := net.Dial(splitAddress(address))
	must(t, err)
	must(t, nc.SetDeadline(time.Now().Add(time.Minute)))
	t.Cleanup(func() { _ = nc.Close() })
	return nc
}

func exchange(nc net.Conn, text string) error {
	go func() { _, _ = io.WriteString(nc, text) }()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(nc, got); err != nil {
		return err
	}
	if string(got) != text {
		return fmt.Errorf("got %.40q, want %.40q", got, text)
	}
	return nil
}

func TestManyClientsGetTheirOwnBytes(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		dir, err := os.MkdirTemp("", "nl") // short: a socket's path is limited
		must(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		for _, address := range []string{"127.0.0.1:0", "unix:" + filepath.Join(dir, "s")} {
			address = listen(t, g, address, echo)
			var clients sync.WaitGroup
			for id := range 40 {
				nc := connect(t, address)
				clients.Go(func() {
					for _, size := range []int{1, 10, 1000, 100_000, 3} {
						if err := exchange(nc, strings.Repeat(fmt.Sprint(id, " "), size)+"\n"); err != nil {
							t.Error(err)
						}
					}
				})
			}
			clients.Wait()
		}
	})
}

func TestOnePassReadsShortAndLongInputOfManyClients(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		address := listen(t, g, "127.0.0.1:0", echo)
		conns := make([]net.Conn, 200)
		for i := range conns {
			conns[i] = connect(t, address)
			must(t, exchange(conns[i], "hello\n"))
		}
		const rounds = 3
		for round := range rounds {
			text := func(i int) string { return fmt.Sprintln(i, strings.Repeat("x", (i+round)%5*2100)) }
			written := make(chan struct{})
			for _, l := range g.Loops() {
				l.Post(func() { <-written })
			}
			var failure error
			for i, nc := range conns {
				_, err := io.WriteString(nc, text(i))
				if failure = errors.Join(failure, err); round == rounds-1 {
					_ = nc.(*net.TCPConn).CloseWrite()
				}
			}
			close(written)
			must(t, failure)
			for i, nc := range conns {
				got := make([]byte, len(text(i)))
				if _, err := io.ReadFull(nc, got); err != nil || string(got) != text(i) {
					t.Fatalf("round %d, client %d: %.20q, %v", round, i, got, err)
				}
			}
		}
		for _, nc := range conns {
			if rest, err := io.ReadAll(nc); err != nil || len(rest) > 0 {
				t.Fatalf("at the end: %.20q, %v", rest, err)
			}
		}
	})
}

func TestPortInUseIsRefused(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		address := listen(t, g, "127.0.0.1:0", echo)
		if _, err := g.Listen(address, echo); err == nil || !strings.Contains(err.Error(), address) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestEndings(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		closed := make(chan error, 1)
		address := listen(t, g, "127.0.0.1:0", func(c *Conn) Handler { return &lines{conn: c, closed: closed} })
		bystander := connect(t, listen(t, g, "127.0.0.1:0", echo))
		for _, c := range []struct {
			send, reply, reason string
			halfClose           bool
		}{
			{send: "a\nb\npartial", reply: "a\nb\n", reason: "EOF", halfClose: true},
			{send: "a\nbad\n" + strings.Repeat("unread\n", 100_000), reply: "a\nrefused\n", reason: "bad line"},
			{send: "panic\n", reason: "internal error"},
			{send: "timeout\n", reason: "timed out"},
		} {
			nc := connect(t, address)
			_, err := io.WriteString(nc, c.send)
			must(t, err)
			if c.halfClose {
				must(t, nc.(*net.TCPConn).CloseWrite())
			}
			reply, err := io.ReadAll(nc)
			if reason := <-closed; err != nil || string(reply) != c.reply || reason.Error() != c.reason {
				t.Errorf("%.20q: reply %q, error %v, reason %v", c.send, reply, err, reason)
			}
			must(t, exchange(bystander, "still here\n"))
		}
	})
}

func TestSlowReaderPausesItsInput(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		accepted := make(chan *Conn, 1)
		nc := connect(t, listen(t, g, "127.0.0.1:0", func(c *Conn) Handler { accepted <- c; return echo(c) }))
		server := <-accepted
		chunk := bytes.Repeat([]byte(strings.Repeat("x", 1023)+"\n"), 64)
		written := 0
		for stalled := false; !stalled; {
			must(t, nc.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
			n, err := nc.Write(chunk)
			written, stalled = written+n, err != nil
			if written > 256<<20 {
				t.Fatal("the server never stopped reading")
			}
		}
		var held int
		server.Loop().Call(func() { held = server.Backlog() + len(server.Buffered()) })
		if held > 2*maxBacklog {
			t.Errorf("the server holds %d bytes", held)
		}
		_, err := io.CopyN(io.Discard, nc, int64(written-written%1024))
		must(t, err)
	})
}

// run runs job on l and waits for it.
func run(l *Loop, job func(*Task)) {
	done := make(chan struct{})
	l.Post(func() { l.Go(JobFunc(func(t *Task) { defer close(done); job(t) })) })
	<-done
}

func ask(task *Task, c *Conn, line string) error {
	c.Write([]byte(line))
	reply, err := c.Peek(task, len(line))
	if err != nil {
		return err
	}
	if string(reply) != line {
		return fmt.Errorf("got %.20q", reply)
	}
	c.Consume(len(line))
	return nil
}

func TestTaskDialsAndConnectionChangesLoop(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		address := listen(t, g, "127.0.0.1:0", echo)
		var c *Conn
		var err error
		run(g.loops[0], func(task *Task) { c, err = Dial(task, address, time.Minute, &lines{}) })
		must(t, err)
		for i := range 50 {
			run(g.loops[i%2], func(task *Task) {
				if err = task.Adopt(c); err == nil {
					err = ask(task, c, strings.Repeat("y", i*i*200)+"\n")
				}
			})
			must(t, err)
			if c.Loop() != g.loops[i%2] {
				t.Fatal("the connection did not move")
			}
		}
	})
}

func TestTimersFireInOrder(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		var order []int
		run(g.loops[0], func(task *Task) {
			timers := make([]Timer, 4)
			for i, delay := range []int{3, 1, 2, 2} {
				timers[i].Fire = func() { order = append(order, i) }
				task.Loop().SetTimer(&timers[i], time.Duration(delay)*time.Millisecond)
			}
			task.Loop().StopTimer(&timers[3])
			task.Sleep(5 * time.Millisecond)
		})
		if fmt.Sprint(order) != "[1 2 0]" {
			t.Fatal(order)
		}
	})
}

func TestCloseEndsConnectionsAndTasks(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		ln, err := g.Listen("127.0.0.1:0", echo)
		must(t, err)
		nc := connect(t, ln.Addr())
		must(t, exchange(nc, "hello\n"))
		unwound := false
		g.loops[0].Call(func() {
			g.loops[0].Go(JobFunc(func(task *Task) {
				defer func() { unwound = true }()
				task.Sleep(time.Hour)
			}))
		})
		ln.Close()
		g.Close()
		if _, err := nc.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || !unwound {
			t.Fatalf("read: %v; task unwound: %v", err, unwound)
		}
	})
}

func TestTLS(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	client := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	client.RootCAs.AddCert(certificate)
	server := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}

	onEachDriver(t, func(t *testing.T, g *Group) {
		address := listen(t, g, "127.0.0.1:0", func(c *Conn) Handler {
			c.Pause()
			c.Loop().Go(JobFunc(func(task *Task) {
				if err := c.StartTLS(task, tls.Server, server); err != nil {
					c.Close(err)
				}
				c.Resume()
			}))
			return echo(c)
		})
		nc := tls.Client(connect(t, address), client)
		must(t, nc.Handshake())
		for _, size := range []int{1, 20_000, 2_000_000} {
			must(t, exchange(nc, strings.Repeat("z", size)+"\n"))
		}

		run(g.loops[0], func(task *Task) {
			var c *Conn
			if c, err = Dial(task, address, time.Minute, &lines{}); err == nil {
				if err = c.StartTLS(task, tls.Client, client); err == nil {
					err = ask(task, c, "secret\n")
				}
			}
		})
		must(t, err)

		plain := connect(t, address)
		_, err := io.WriteString(plain, "not a handshake\n")
		must(t, err)
		if line, err := bufio.NewReader(plain).ReadString('\n'); !errors.Is(err, io.EOF) {
			t.Fatalf("plain text got %q, %v", line, err)
		}
	})
}

// restless resumes a connection that is not paused, and never has a whole request.
type restless struct {
	lines
	feeds *int
}

func (h *restless) Feed([]byte) (int, error) {
	*h.feeds++
	h.conn.Resume()
	h.conn.Write([]byte("x"))
	return 0, nil
}

func TestAnIncompleteRequestIsFedOnlyWhenItGrows(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		var feeds int
		must(t, exchange(connect(t, listen(t, g, "127.0.0.1:0", func(c *Conn) Handler { return &restless{lines{conn: c}, &feeds} })), "x"))
		if g.Close(); feeds != 1 {
			t.Errorf("it was fed %d times", feeds)
		}
	})
}

func TestSpareTasksAreLetGo(t *testing.T) {
	onEachDriver(t, func(t *testing.T, g *Group) {
		l := g.Loops()[0]
		var burst sync.WaitGroup
		burst.Add(20)
		l.Call(func() {
			for range 20 {
				l.Go(JobFunc(func(t *Task) { t.Sleep(time.Millisecond); burst.Done() }))
			}
		})
		burst.Wait()
		for _, want := range []int{20, 1, 1} { // one is used between trims
			l.Call(func() {
				if l.idleTasks.trim(l); len(l.tasks) != want {
					t.Errorf("%d tasks are kept, not %d", len(l.tasks), want)
				}
			})
			<-l.Spawn(func(*Task) {})
		}
	})
}
