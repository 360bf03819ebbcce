package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

func TestReadinessFollowsTheServer(t *testing.T) {
	t.Parallel()
	node, err := startNode(t.Context())
	must(t, err)
	t.Cleanup(node.Stop)
	proxy := serveFile(t, fmt.Sprintf("admin: {listen: 0, password: pw}\nmysql: {listen: 0, users: {name: %s, password: %s}, nodes: {name: n1, primary: %q}}", testbed.AdminUser, testbed.AdminPassword, node.Addr))
	admin := proxy.await(`door=admin address=(\S+)`)[0]
	answers := func(login, path string, code int, want string) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			response, err := http.Get("http://" + login + admin + path)
			must(t, err)
			body, _ := io.ReadAll(response.Body)
			if response.Body.Close(); response.StatusCode == code && strings.Contains(string(body), want) {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("%s: %d %s", path, response.StatusCode, body)
			}
		}
	}
	answers("", "/readyz", http.StatusOK, "ready")
	answers("admin:pw@", "/metrics", http.StatusOK, "carpool_mysql_server_questions_total{")
	answers("admin:pw@", "/debug/pprof/cmdline", http.StatusNotFound, "")
	good := admin
	admin = serveFile(t, fmt.Sprintf("admin: {listen: 0}\nmysql: {listen: 0, users: {name: nobody, password: ''}, nodes: {name: n1, primary: %q}}", node.Addr)).await(`door=admin address=(\S+)`)[0]
	answers("", "/api/v1/nodes", http.StatusOK, "Access denied")
	answers("", "/readyz", http.StatusServiceUnavailable, "node n1")
	admin = good
	node.Kill()
	answers("", "/readyz", http.StatusServiceUnavailable, `"not ready"`)
	answers("admin:pw@", "/readyz", http.StatusServiceUnavailable, "node n1 has no primary")
	answers("admin:pw@", "/metrics", http.StatusOK, `state="down"} 1`)
	answers("", "/healthz", http.StatusOK, "online")
}
