package main

// A benchCase is one sysbench workload on the shared table.
type benchCase struct {
	name     string
	sysbench []string // the script and its flags
	clients  []int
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
}
