package main

import (
	"context"
	"fmt"

	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	bare          = "bare"
	blockedShapes = 1000
)

const plainConfig = `mysql:
  listen: %q
  users: [{name: ` + testbed.AdminUser + `, password: ` + testbed.AdminPassword + `}]
  nodes: [{name: n1, primary: %q}]
%s`

// setUpRules starts two Carpools on the server, which differ in what they record and check.
func (r *rig) setUpRules(ctx context.Context) (err error) {
	rules := "  allow: [10.0.0.0/8, 127.0.0.1]\n  block:\n"
	for i := range blockedShapes {
		rules += fmt.Sprintf("    - SELECT c FROM other%d WHERE id = 1\n", i)
	}
	for _, kind := range [][2]string{{bare, "  max_shapes: 0\n  query_log: {mode: off}\n"}, {carpool, rules}} {
		t := target{name: kind[0], servers: []*testbed.Server{r.server}}
		if t.addr, err = testbed.FreeAddr(); err != nil {
			return err
		}
		if t.proxy, err = startConfigured(ctx, t.addr, fmt.Appendf(nil, plainConfig, t.addr, r.server.Addr, kind[1])); err != nil {
			return fmt.Errorf("start %s: %w", t.name, err)
		}
		r.steered = append(r.steered, t)
	}
	return nil
}
