package watch_test

import (
	"bufio"
	"context"
	"database/sql"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

type demo struct {
	url string
	db  *sql.DB
}

func TestTheLiveDemo(t *testing.T) {
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	cmd := harness.Command(ctx, harness.Carpool(t), "demo", "--listen", "0")
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	defer func() {
		_ = cmd.Process.Signal(os.Interrupt)
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("the demo ended with %v:\n%s", err, &log)
		}
	}()
	var d demo
	for lines := bufio.NewScanner(out); d.url == "" && lines.Scan(); {
		if match := regexp.MustCompile(`^Carpool is on (\S+),`).FindStringSubmatch(lines.Text()); match != nil {
			d.db, err = sql.Open("mysql", "app:secret@tcp("+match[1]+")/shop")
			must(t, err)
			defer d.db.Close()
		} else if url, ok := strings.CutPrefix(lines.Text(), "The dashboard is at "); ok {
			d.url = url
		}
	}
	if d.url == "" {
		t.Fatal("it printed no dashboard")
	}
	prometheus := startPrometheus(t, d)
	t.Run("dashboard", d.testDashboard)
	t.Run("api", d.testAPI)
	t.Run("prometheus", prometheus.test)
}

func get(t *testing.T, url string) (int, string) {
	response, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(body)
}
