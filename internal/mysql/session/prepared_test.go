package session

import (
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestLongDataPastAClientsShareTakesFromTheSharedLimit(t *testing.T) {
	cfg, shared, others := &config.MySQL{MaxPacket: 1 << 20}, new(memoryLimit), 0
	shared.resize(&others, sharedLimit(cfg)-10, sharedLimit(cfg))
	ss := preparedStatements{shared: shared}
	s := &preparedStatement{Execute: wire.Execute{Params: make([]wire.Param, 1)}}
	add := func(n int) error {
		fields := wire.NewReader(make([]byte, 2+n))
		return ss.addLongData(s, &fields, cfg)
	}
	for _, drop := range []func(){func() { ss.dropValues(s) }, ss.clear} {
		if err := add(ownShare + 10); err != nil {
			t.Fatal(err)
		}
		if err := add(1); !wire.HasCode(err, wire.CodeOutOfResources) || len(s.Params[0].Value) != ownShare+10 {
			t.Errorf("one byte more: %v", err)
		}
		if drop(); shared.taken.Load() != int64(others) {
			t.Errorf("%d bytes were not given back", shared.taken.Load()-int64(others))
		}
	}
}
