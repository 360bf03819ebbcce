package command

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/kv/rdb"
	"github.com/carpooldb/carpool/internal/kv/store"
)

// An Image is the server's keys and libraries, as a directory loads and saves them.
type Image struct{ call *Call }

// NewImage returns one for one goroutine at a time.
func (s *Server) NewImage() *Image {
	call := s.NewCall()
	call.client = &Client{loggedIn: true}
	return &Image{call}
}

// Load reads an RDB file. It is for the time before there are clients or Storage.
func (im *Image) Load(r io.Reader, size int64) error {
	im.call.Tick()
	return rdb.Read(r, size, im)
}

// AddKey keeps a key that has expired, since the log may show that it was given more time.
func (im *Image) AddKey(key rdb.Key) error {
	c := im.call
	c.lock(maskOf(key.Name))
	defer c.unlock()
	if c.tx.DB = key.DB; !c.tx.Put(key.Name, key.Item) {
		return errors.New("it is there twice")
	}
	if key.ExpiresAt == 0 || key.ExpiresAt > c.tx.Now {
		c.restoreUsage(key.Name, store.Usage{Idle: key.Idle, Count: key.Count})
	}
	return nil
}

// AddLibrary loads a library of functions.
func (im *Image) AddLibrary(source []byte) error {
	defer im.call.Tick()
	return im.call.replay(0, [][]byte{[]byte("FUNCTION"), []byte("LOAD"), source})
}

// Replay runs effects that Storage was given.
func (im *Image) Replay(effects []byte) error { return im.call.replayRecord(effects) }

// Changes counts those made since the start.
func (im *Image) Changes() int64 { return im.call.srv.changes() }

func (s *Server) changes() int64 {
	return s.total(func(c *counters) *atomic.Int64 { return &c.changes })
}

// Snapshot writes an RDB file of the moment at which it calls frozen. Commands wait only for that moment.
func (im *Image) Snapshot(ctx context.Context, w io.Writer, frozen func()) error {
	c := im.call
	if err := c.enterAlone(ctx); err != nil {
		return err
	}
	c.lock(store.Everything)
	keys, libraries := c.tx.Snapshot(rdb.AppendKeys), c.srv.scripts.Libraries()
	frozen()
	c.Tick()
	c.leave()
	return rdb.Write(w, libraries, keys)
}
