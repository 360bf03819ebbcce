package demo

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/carpooldb/carpool/frame"
)

const (
	vanCount      = 4
	firstReadings = 100
	topSpeed      = 120
)

// A fleet is made-up vans that report their speed to the ingest door.
type fleet []*frame.Client

// startFleet sends a first burst, and shows it in the table.
func startFleet(ctx context.Context, out io.Writer, db *sql.DB, address string) (vans fleet, err error) {
	for i := 0; i < vanCount && err == nil; i++ {
		var van *frame.Client
		if van, err = frame.Dial(ctx, address, frame.Options{Topic: "readings", Name: fmt.Sprint("van-", i+1)}); err == nil {
			vans = append(vans, van)
		}
	}
	for i := 0; i < firstReadings && err == nil; i++ {
		err = vans.report(ctx)
	}
	for i := 0; i < len(vans) && err == nil; i++ {
		err = vans[i].Flush(ctx)
	}
	if err == nil {
		fmt.Fprintf(out, "\n%d vans have each sent %d events such as {\"speed\": 50} to %s, and send one more every second.\n", vanCount, firstReadings, address)
		err = show(ctx, out, db, "SELECT client, COUNT(*), MAX(speed), MAX(received_at) FROM readings GROUP BY client ORDER BY client")
	}
	if err != nil {
		vans.stop()
	}
	return vans, err
}

func (f fleet) report(ctx context.Context) error {
	for _, van := range f {
		if err := van.Send(ctx, fmt.Appendf(nil, `{"speed": %d}`, rand.IntN(topSpeed))); err != nil {
			return err
		}
	}
	return nil
}

// drive goes on until ctx ends.
func (f fleet) drive(ctx context.Context) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
			_ = f.report(ctx) // it fails only once ctx has ended
		case <-ctx.Done():
			return
		}
	}
}

func (f fleet) stop() {
	for _, van := range f {
		_ = van.Close() // the data is thrown away
	}
}

func sendCommand(address string) string {
	return fmt.Sprintf(`echo '{"speed": 88}' | %s send --target frame://%s --topic readings`, os.Args[0], address)
}
