-- A sysbench workload in which every client counts in the same two rows.

sysbench.cmdline.options = {
   -- The benchmark passes these two to every script.
   tables = {"Not used", 0},
   table_size = {"Not used", 0},
}

local connection

function thread_init()
   connection = sysbench.sql.driver():connect()
end

function thread_done()
   connection:disconnect()
end

function event()
   connection:query("UPDATE counters SET n = n + 1 WHERE id = " .. sysbench.rand.uniform(1, 2))
end
