package probe

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"time"
)

const statusTimeout = 10 * time.Second

// counters leaves out gauges, whose change says nothing about a request.
var counters = regexp.MustCompile(`^(Com_|Handler_|Select_|Sort_|Created_tmp_|Bytes_|Opened_|Table_locks_|Aborted_|Binlog_(group_)?commits$|` +
	`Innodb_(rows_|row_lock_(waits|time)$|deadlocks|data_(reads|writes|fsyncs)|log_(waits|writes)|os_log_(fsyncs|written)|buffer_pool_(reads|read_requests|wait_free))|` +
	`(Questions|Connections|Threads_created|Slow_queries)$)`)

// Status reads a MySQL server's counters.
func Status(ctx context.Context, db *sql.DB) (map[string]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	rows, err := db.QueryContext(ctx, "SHOW GLOBAL STATUS")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	values := map[string]int64{}
	for rows.Next() {
		var name, text sql.NullString
		if err := rows.Scan(&name, &text); err != nil {
			return nil, err
		} else if n, err := strconv.ParseInt(text.String, 10, 64); err == nil && counters.MatchString(name.String) {
			values[name.String] = n
		}
	}
	return values, rows.Err()
}
