package main

// A benchCase is one sysbench workload on the shared table.
type benchCase struct {
	name     string
	sysbench []string // the script and its flags
	clients  []int
	sharded  bool // Carpool fronts a sharded twin of the table, and HAProxy sits out
	steered  bool // Carpool with statistics and rules faces one without
}

var cases = []benchCase{
	{
		name:     "lookup",
		sysbench: []string{"oltp_point_select", "--db-ps-mode=disable", "--rand-type=uniform"},
		clients:  []int{1, 16, 64, 256},
	},
	{
		name:     "prepared",
		sysbench: []string{"oltp_point_select", "--db-ps-mode=auto", "--rand-type=uniform"},
		clients:  []int{64},
	},
	{
		name:     "read-write",
		sysbench: []string{"oltp_read_write", "--rand-type=uniform"},
		clients:  []int{16},
	},
	{
		name:     "sharded",
		sysbench: []string{"oltp_point_select", "--db-ps-mode=disable", "--rand-type=uniform"},
		clients:  []int{64},
		sharded:  true,
	},
	{
		name:     "rules",
		sysbench: []string{"oltp_point_select", "--db-ps-mode=disable", "--rand-type=uniform"},
		clients:  []int{64},
		steered:  true,
	},
}
