-- The sysbench workloads on the table of accounts. Account ids start at 0.

sysbench.cmdline.options = {
   workload = {"one-node, transfers or cross-node-read", ""},
   accounts = {"The number of accounts, a multiple of the number of shards", 0},
   shards = {"The number of shards, the first half of which are on node 0 and the rest on node 1", 0},
   -- The benchmark passes these two to every script.
   tables = {"Not used", 0},
   table_size = {"Not used", 0},
}

local connection

-- account_on returns a random account of a node.
local function account_on(node)
   local shards = sysbench.opt.shards
   local shard = node * shards / 2 + sysbench.rand.uniform(0, shards / 2 - 1)
   return shard + shards * sysbench.rand.uniform(0, sysbench.opt.accounts / shards - 1)
end

-- move updates the lower account first, which rules out deadlocks.
local function move(one, other)
   local update = "UPDATE accounts SET balance = balance + %d WHERE id = %d"
   local amount = sysbench.rand.uniform(1, 100)
   connection:query(update:format(-amount, math.min(one, other)))
   connection:query(update:format(amount, math.max(one, other)))
end

local workloads = {}

workloads["one-node"] = function()
   local node = sysbench.rand.uniform(0, 1)
   local one = account_on(node)
   connection:query("BEGIN")
   connection:query("SELECT balance FROM accounts WHERE id = " .. one)
   move(one, account_on(node))
   connection:query("COMMIT")
end

workloads["transfers"] = function()
   connection:query("BEGIN")
   move(account_on(0), account_on(1))
   connection:query("COMMIT")
end

workloads["cross-node-read"] = function()
   connection:query(string.format("SELECT id, balance FROM accounts WHERE id IN (%d, %d)", account_on(0), account_on(1)))
end

function thread_init()
   connection = sysbench.sql.driver():connect()
end

function thread_done()
   connection:disconnect()
end

function event()
   workloads[sysbench.opt.workload]()
end
