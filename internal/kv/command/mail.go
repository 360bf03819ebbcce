package command

import (
	"sync"
	"sync/atomic"
)

// MaxBacklog is how far a subscriber may fall behind before it is disconnected.
const MaxBacklog = 32 << 20

// A mailbox has the messages that other goroutines have sent a client.
type mailbox struct {
	sync.Mutex
	messages []byte
	full     bool
	waiting  atomic.Bool
}

func (c *Client) deliver(message []byte) {
	m := &c.mail
	m.Lock()
	defer m.Unlock()
	switch {
	case m.full:
	case len(m.messages)+len(message) > MaxBacklog:
		m.messages, m.full = nil, true
		c.link.Kill()
	default:
		if m.messages = append(m.messages, message...); len(m.messages) == len(message) {
			m.waiting.Store(true)
			c.link.HasMail()
		}
	}
}

// TakeMail returns the messages that others have sent the client.
func (c *Client) TakeMail() (messages []byte) {
	c.mail.Lock()
	defer c.mail.Unlock()
	c.mail.waiting.Store(false)
	messages, c.mail.messages = c.mail.messages, nil
	return messages
}

// flushMail puts the client's messages ahead of the rest of its reply, unless that is to be dropped or is inside EXEC's.
func (c *Call) flushMail() {
	if c.mayBlock && !c.client.muted() {
		c.B = append(c.B, c.client.TakeMail()...)
	}
}

// disconnect is deliver for a message that is too large for any mailbox, and so is not worth making.
func disconnect(clients map[*Client]bool) {
	for client := range clients {
		client.link.Kill()
	}
}
