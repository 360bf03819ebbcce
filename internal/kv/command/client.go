package command

import (
	"sync/atomic"
	"time"
)

// A Link is a client's connection. Any goroutine may call its methods, none of which waits.
type Link interface {
	// Resume ends a command that was Away. The reply may go once Storage has its position.
	Resume(reply []byte, position uint64)
	// HasMail asks for a call of TakeMail.
	HasMail()
	// Kill closes the connection.
	Kill()
	// Addrs returns the client's address and the server's.
	Addrs() (remote, local string)
}

// A Client is what lasts between one connection's commands.
type Client struct {
	ID int64
	// Leaving is set once the connection must close after its replies.
	Leaving bool

	link     Link
	loggedIn bool
	db       int
	v3       atomic.Bool
	latest   *command
	// These are in Unix milliseconds.
	connectedAt, activeAt         int64
	name, libraryName, libVersion string
	// silent is set by CLIENT REPLY OFF, and skips counts the replies to drop for SKIP.
	silent bool
	skips  int

	// stalled is set while its next command is one that had to wait for a script.
	stalled bool

	transaction
	waiter *waiter
	// detached is set while one of its commands runs on a goroutine, which then owns all the above.
	detached        bool
	subscriptions   [kinds]map[string]bool
	subscribedBytes int
	mail            mailbox
}

// NewClient numbers a connection.
func (s *Server) NewClient(link Link) *Client {
	now := time.Now().UnixMilli()
	return &Client{ID: s.clientIDs.Add(1), link: link, loggedIn: *s.Password.Load() == "", connectedAt: now, activeAt: now}
}

// NewOwnClient returns one for the process itself, which has no connection and needs no password.
func (s *Server) NewOwnClient() *Client {
	client := s.NewClient(ownLink{})
	client.loggedIn = true
	return client
}

// ownLink has only what MONITOR and SLOWLOG ask of a client that never waits.
type ownLink struct{ Link }

func (ownLink) Addrs() (remote, local string) { return "carpool", "carpool" }

// Guest reports whether the client has yet to log in.
func (c *Client) Guest() bool { return !c.loggedIn }

// Returned must be called on the client's own goroutine, after Resume. It reports whether the reply is unwanted.
func (c *Client) Returned() (muted bool) {
	c.detached, c.waiter = false, nil
	return c.mutes()
}

func (c *Client) muted() bool { return c.silent || c.skips > 0 }

// mutes is muted at the end of a command.
func (c *Client) mutes() bool {
	muted := c.muted()
	c.skips = max(c.skips-1, 0)
	return muted
}

// Forget drops all that the server holds for a client that is not Away.
func (c *Call) Forget(client *Client) {
	c.client = client
	c.endTransaction()
	for kind := range kinds {
		for name := range client.subscriptions[kind] {
			c.srv.channels.remove(kind, name, client)
		}
		client.subscriptions[kind] = nil
	}
}

// Detached reports whether one of the client's commands is running on another goroutine.
func (c *Client) Detached() bool { return c.detached }

// Subscribed reports whether others can send the client messages. It must not be Detached.
func (c *Client) Subscribed() bool { return c.listening() || len(c.subscriptions[monitorKind]) > 0 }
