package watch_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

func TestTheBenchPage(t *testing.T) {
	server := harness.StartProxy(t, harness.PlainCarpool, []byte("kv: {listen: 0, persist: false}"))
	page := filepath.Join(t.TempDir(), "run.html")
	args := "bench kv --clients 1,2,4,8 --rounds 2 --duration 30ms --warmup 0s --target a=redis://" + server.Addr + " --target b=redis://" + server.Addr + " --html " + page
	if out, err := harness.Command(t.Context(), harness.PlainCarpool(t), strings.Fields(args)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	b := open(t, "file://"+page, page)
	b.holds(
		"document.querySelectorAll('svg').length == 4",
		"document.querySelector('svg').querySelectorAll('circle').length == 8",
		"document.querySelector('svg').querySelectorAll('polyline.dashed').length == 2",
		"[...document.querySelectorAll('circle, rect, polyline')].every(e => { const b = e.getBBox(); return b.width > 0 && b.x > 0 && b.y >= 0 && b.x + b.width < 640 && b.y + b.height < 300 })",
		"document.body.innerText.includes('Universal Scalability Law') && !/NaN|Inf|Zgot/.test(document.body.innerHTML)",
	)
	b.fitsAPhone()
}
