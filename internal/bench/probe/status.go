package probe

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"time"

	"github.com/carpooldb/carpool/internal/sqlclient"
)

const statusTimeout = 10 * time.Second

// counters matches the status variables that count events. The change in a gauge says nothing about a request.
var counters = regexp.MustCompile(`^(Com_|Handler_|Select_|Sort_|Created_tmp_|Bytes_|Opened_|Table_locks_|Aborted_|Binlog_(group_)?commits$|` +
	`Innodb_(rows_|row_lock_(waits|time)$|deadlocks|data_(reads|writes|fsyncs)|log_(waits|writes)|os_log_(fsyncs|written)|buffer_pool_(reads|read_requests|wait_free))|` +
	`(Questions|Connections|Threads_created|Slow_queries)$)`)

// Status reads a MySQL server's counters.
func Status(ctx context.Context, db *sql.DB) (map[string]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	_, rows, err := sqlclient.Query(ctx, db, "SHOW GLOBAL STATUS")
	values := map[string]int64{}
	for _, row := range rows {
		name, text := row[0], row[len(row)-1]
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && counters.MatchString(name) {
			values[name] = n
		}
	}
	return values, err
}
