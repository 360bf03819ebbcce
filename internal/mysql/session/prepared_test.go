package session

import (
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

func TestLongDataPastAClientsShareTakesFromTheSharedLimit(t *testing.T) {
	loops, err := netloop.Start(netloop.Options{Loops: 1, MemoryLimit: 96 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer loops.Close()
	const left = 16 << 10
	cfg, others := &config.MySQL{MaxPacket: 1 << 20}, netloop.Claim{Budget: loops.Memory}
	others.Set(32<<20 - left)
	ss := preparedStatements{memory: netloop.Claim{Budget: loops.Memory}}
	s := &preparedStatement{Execute: wire.Execute{Params: make([]wire.Param, 1)}}
	add := func(n int) error {
		fields := wire.NewReader(make([]byte, 2+n))
		return ss.addLongData(s, &fields, cfg)
	}
	for _, drop := range []func(){func() { ss.dropValues(s) }, ss.clear} {
		if err := add(ownShare + left); err != nil {
			t.Fatal(err)
		}
		if err := add(1); !wire.HasCode(err, wire.CodeOutOfResources) || len(s.Params[0].Value) != ownShare+left {
			t.Errorf("one byte more: %v", err)
		}
		if drop(); loops.Memory.Taken() != others.Used() {
			t.Errorf("%d bytes were not given back", loops.Memory.Taken()-others.Used())
		}
	}
}
