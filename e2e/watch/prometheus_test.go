package watch_test

import (
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

const deploy = "../../deploy/"

type prometheus struct {
	demo
	address, config string
}

func program(t *testing.T, name string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	return filepath.Join(harness.ToolsCache(t), "bin", name)
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// startPrometheus uses the shipped settings, with the demo's address and a shorter interval.
func startPrometheus(t *testing.T, d demo) prometheus {
	dir := t.TempDir()
	address, err := testbed.FreeAddr()
	must(t, err)
	p := prometheus{d, address, filepath.Join(dir, "prometheus.yml")}
	settings := strings.NewReplacer("carpool:9797", strings.Trim(strings.TrimPrefix(d.url, "http:"), "/"), "15s", "1s", "/run/secrets", dir).Replace(read(t, deploy+"prometheus/prometheus.yml"))
	for name, text := range map[string]string{"prometheus.yml": settings, "alerts.yml": read(t, deploy+"prometheus/alerts.yml"), "carpool_password": "none"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	cmd := harness.Command(t.Context(), program(t, "prometheus"), "--config.file", p.config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return p
}

// hasData wants a number, which a quantile of nothing is not.
func (p prometheus) hasData(t *testing.T, query string) bool {
	_, body := get(t, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query))
	if strings.Contains(body, `"status":"error"`) {
		t.Fatalf("%s: %s", query, body)
	}
	return regexp.MustCompile(`"value":\[[\d.]+,"\d`).MatchString(body)
}

func (p prometheus) test(t *testing.T) {
	_, metrics := get(t, p.url+"metrics")
	for _, args := range [][]string{{"check", "metrics"}, {"check", "config", p.config}, {"test", "rules", "testdata/alerts.yml"}} {
		cmd := harness.Command(t.Context(), program(t, "promtool"), args...)
		cmd.Stdin = strings.NewReader(metrics)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
	if strings.Contains(metrics, "<img") || !strings.Contains(metrics, `carpool_mysql_pinned_clients{reason="user variable"} 1`) {
		t.Error(metrics)
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(read(t, deploy+"grafana/carpool.json")), &dashboard))
	queries := regexp.MustCompile(`\b(carpool|process)_\w+`).FindAllString(read(t, deploy+"prometheus/alerts.yml"), -1)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$instance", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	if len(queries) < 40 {
		t.Fatal(queries)
	}
	for _, query := range queries {
		harness.Eventually(t, query, func() bool { return p.hasData(t, query) })
	}
	if p.hasData(t, `ALERTS{severity="critical",alertstate="firing"}`) {
		t.Error("an alert fires on the demo")
	}
}
