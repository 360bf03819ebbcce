package main

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/carpooldb/carpool/frame"
)

const (
	eventBytes = 32
	// A device sends a burst whenever fewer than two are unacknowledged.
	burst = 512
)

// pipeline sends events in bursts, checks every ack, and returns how many there were.
// It writes the frames itself, to take little CPU time from the server.
func pipeline(addr string, deadline time.Time) (acked int, _ error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(deadline.Add(stallTimeout)) // This fails only on a closed connection.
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
		}
		if _, err := io.ReadFull(conn, in); err != nil {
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
	name := fmt.Sprintf("anon-0123456789ABC-%d", client)
	payload := make([]byte, eventBytes)
	for now := time.Now(); now.Before(deadline) && ctx.Err() == nil; now = time.Now() {
		if _, err := insert.Exec(name, binary.BigEndian.AppendUint64(nil, uint64(inserted)), now, payload); err != nil {
			return inserted, err
		}
		inserted++
	}
	return inserted, nil
}
