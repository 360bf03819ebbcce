// Package watch_test looks at Carpool as operators do: in headless Chromium, through Prometheus and by its API.
package watch_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

var must = harness.Must

func TestMain(m *testing.M) { harness.Main(m) }

type tab struct {
	*testing.T
	ctx context.Context
}

// open fails the test if the page throws, or asks for anything whose address does not have own.
func open(t *testing.T, url, own string) tab {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	ctx, stop := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.WSURLReadTimeout(time.Minute))...)
	ctx, _ = chromedp.NewContext(ctx)
	var mu sync.Mutex
	var faults []string
	t.Cleanup(func() {
		stop()
		cancel()
		mu.Lock()
		defer mu.Unlock()
		if faults != nil {
			t.Error(faults)
		}
	})
	must(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if !strings.Contains(e.Request.URL, own) && !strings.HasPrefix(e.Request.URL, "data:") {
				faults = append(faults, "it loads "+e.Request.URL)
			}
		case *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprintf("%+v", e.ExceptionDetails.Exception))
		}
	}))
	must(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url)))
	return tab{t, ctx}
}

// holds waits for each of the expressions to be true.
func (b tab) holds(expressions ...string) {
	b.Helper()
	for _, expression := range expressions {
		for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
			ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("!!("+expression+")"))
			if ok {
				break
			} else if time.Now().After(deadline) {
				text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
				b.Fatalf("%s does not hold (%v):\n%.3000s", expression, err, text)
			}
		}
	}
}

func (b tab) fitsAPhone() {
	b.Helper()
	must(b.T, chromedp.Do(b.ctx, chromedp.EmulateViewport(375, 800)))
	b.holds("innerWidth == 375 && document.documentElement.scrollWidth <= innerWidth")
}
