package main

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/frame"
)

const (
	eventBytes = 32
	// A device sends a burst whenever fewer than two are unacknowledged.
	burst = 512
)

// together runs a function for each client until a deadline, and returns what they all did in a second.
func together(clients int, duration time.Duration, run func(client int, deadline time.Time) (int, error)) (total int, perSecond float64, _ error) {
	var running sync.WaitGroup
	var done atomic.Int64
	errs, began := make([]error, clients), time.Now()
	for i := range clients {
		running.Go(func() {
			n, err := run(i, began.Add(duration))
			errs[i] = err
			done.Add(int64(n))
		})
	}
	running.Wait()
	return int(done.Load()), float64(done.Load()) / time.Since(began).Seconds(), errors.Join(errs...)
}

// pipeline sends events without a Conn, checks every ack, and returns how many there were.
func pipeline(addr string, deadline time.Time) (acked int, _ error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(deadline.Add(stallTimeout)) // it is open
	var out []byte
	for range burst {
		out = frame.AppendSubmit(out, frame.ID{}, make([]byte, eventBytes))
	}
	in := make([]byte, burst*frame.SubmitAckSize)
	for sent := 0; ; acked += burst {
		for ; sent < acked+2*burst && time.Now().Before(deadline); sent += burst {
			for i := range burst {
				binary.BigEndian.PutUint64(out[i*(frame.SubmitOverhead+eventBytes)+frame.HeaderSize:], uint64(sent+i))
			}
			if _, err := conn.Write(out); err != nil {
				return acked, err
			}
		}
		if acked == sent {
			return acked, nil
		} else if _, err := io.ReadFull(conn, in); err != nil {
			return acked, err
		}
		for i := range burst {
			ack := frame.Frame(in[i*frame.SubmitAckSize:][:frame.SubmitAckSize])
			if binary.BigEndian.Uint64(ack[frame.HeaderSize:]) != uint64(acked+i) || ack.Result() != frame.Stored {
				return acked, fmt.Errorf("event %d was answered by %x", acked+i, ack)
			}
		}
	}
}

// insertSingly writes the rows that the door would, one to a prepared statement.
func insertSingly(ctx context.Context, db *sql.DB, client int, deadline time.Time) (inserted int, _ error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	insert, err := conn.PrepareContext(ctx, "INSERT INTO "+eventTable+" (client, id, received_at, payload) VALUES (?, ?, ?, ?)")
	if err != nil {
		return 0, err
	}
	defer insert.Close()
	name, payload := fmt.Sprintf("anon-0123456789ABC-%d", client), make([]byte, eventBytes)
	for now := time.Now(); now.Before(deadline) && ctx.Err() == nil; now, inserted = time.Now(), inserted+1 {
		if _, err := insert.Exec(name, binary.BigEndian.AppendUint64(nil, uint64(inserted)), now, payload); err != nil {
			return inserted, err
		}
	}
	return inserted, nil
}
