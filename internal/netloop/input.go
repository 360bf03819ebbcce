package netloop

import (
	"io"
	"time"
)

// maxUnreadInput is how much a connection reads ahead of a reader that is busy.
const maxUnreadInput = 64 << 10

// Pause stops calls to Feed, so that a task can read instead.
func (c *Conn) Pause() { c.paused = true }

func (c *Conn) Resume() {
	if c.paused {
		c.paused = false
		c.queueRefeed()
	}
}

// SetReadAhead raises the limit on input that is buffered while Feed is not being called.
func (c *Conn) SetReadAhead(bytes int) {
	if bytes != c.readAhead {
		c.readAhead = bytes
		c.loop.driver.watch(c)
	}
}

func (c *Conn) queueRefeed() {
	if (len(c.in) > 0 || c.inBuffer != nil || c.eof) && !c.refeedQueued && c.state == open {
		c.refeedQueued = true
		c.loop.refeed.push(c)
	}
}

// Buffered returns the input that has arrived and was not consumed, valid
// until the caller returns to the loop or waits.
func (c *Conn) Buffered() []byte { return c.in }

// Peek waits until a paused connection has at least n unread bytes, and returns Buffered.
func (c *Conn) Peek(t *Task, n int) ([]byte, error) {
	for len(c.in) < n || c.err != nil {
		if c.err != nil {
			return nil, c.err
		}
		if c.eof {
			return nil, io.EOF
		}
		c.reader, c.wanted = t, n
		c.loop.driver.watch(c)
		t.Park()
		c.reader, c.wanted = nil, 0
	}
	return c.in, nil
}

// AwaitInput reports whether a paused connection has input, or has ended, by a deadline on the loop's clock.
func (c *Conn) AwaitInput(t *Task, deadline time.Duration) bool {
	c.reader, c.wanted = t, 1
	defer func() { c.reader, c.wanted = nil, 0 }()
	for len(c.in) == 0 && c.err == nil && !c.eof {
		if !t.ParkUntil(deadline) {
			return false
		}
	}
	return true
}

// Consume drops the first n unread bytes.
func (c *Conn) Consume(n int) { c.in = c.in[n:] }

func (c *Conn) feeding() bool { return c.state == open && !c.paused && !c.Congested() }

func (c *Conn) wantsInput() bool {
	if c.eof || c.state >= aborted {
		return false
	}
	return c.state == lingering || len(c.in) < max(maxUnreadInput, c.wanted, c.readAhead) || c.feeding()
}

// received takes bytes from the driver, which reuses them afterwards.
func (c *Conn) received(data []byte) {
	if c.state != open {
		return
	}
	switch {
	case c.tls != nil:
		c.decrypt(data)
	case len(c.in) == 0:
		c.releaseInput()
		c.in = data
	default:
		c.keep(data)
	}
	c.deliver()
	c.loop.runReady()
	c.settleInput()
	poison(data)
}

// keep adds data to the unread input, in the connection's own buffer.
func (c *Conn) keep(data []byte) {
	unread := len(c.in)
	// Moving a long backlog to gain a little room would cost more with every read.
	if consumed := len(c.inBuffer) - unread; consumed > unread/4 && cap(c.inBuffer)-len(c.inBuffer) < len(data) {
		c.inBuffer = c.inBuffer[:copy(c.inBuffer, c.in)]
	}
	c.inBuffer = append(c.loop.buffers.grow(c.inBuffer, len(data)), data...)
	c.in = c.inBuffer[len(c.inBuffer)-unread-len(data):]
}

// settleInput copies any unread input out of the driver's buffer, and otherwise frees c's own buffer.
func (c *Conn) settleInput() {
	switch {
	case len(c.in) == 0 || c.state != open:
		c.releaseInput()
	case c.inBuffer == nil:
		borrowed := c.in
		c.in = nil
		c.keep(borrowed)
	}
	c.loop.driver.watch(c)
}

func (c *Conn) releaseInput() {
	if c.inBuffer != nil {
		c.loop.buffers.put(c.inBuffer)
	}
	c.in, c.inBuffer = nil, nil
}

func (c *Conn) hungUp() {
	c.eof = true
	if c.state == lingering && c.Backlog() == 0 {
		c.Abort(io.EOF)
	}
	c.loop.driver.watch(c)
	if c.state != open {
		return
	}
	defer c.survivePanic()
	if h, ok := c.handler.(HangUpHandler); ok {
		h.HungUp()
	}
	c.deliver()
}

func (c *Conn) deliver() {
	if c.reader != nil && (len(c.in) >= c.wanted || c.eof) {
		c.reader.Wake()
	}
	defer c.survivePanic()
	for c.feeding() && len(c.in) > 0 {
		used, err := c.handler.Feed(c.in)
		if err != nil {
			c.Close(err)
		}
		if used == 0 {
			break
		}
		c.Consume(used)
	}
	if c.eof && c.feeding() {
		c.Close(io.EOF)
	}
}
