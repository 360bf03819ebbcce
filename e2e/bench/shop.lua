-- The sysbench workloads on the tables of shop.go. Each event is one read of the kind that --kind names.
-- With --db-ps-mode=disable, sysbench puts the values into the statement and sends it as text.

sysbench.cmdline.options = {
   kind = {"The kind of read, which is a key of the table named kinds", ""},
   customers = {"The number of customers", 0},
   orders = {"The number of orders", 0},
   -- The benchmark passes these two to every script.
   tables = {"Not used", 0},
   table_size = {"Not used", 0},
}

-- A parameter has an SQL type, and a function that draws its next value.

local function random_id(count)
   return sysbench.rand.uniform(1, count)
end

local customer_id = {type = "BIGINT", draw = function() return random_id(sysbench.opt.customers) end}
local order_id = {type = "BIGINT", draw = function() return random_id(sysbench.opt.orders) end}

local session_key = {type = "VARCHAR", draw = function()
   local scrambled = customer_id.draw() * 48271 % 2147483647
   return string.format("%08x", scrambled):rep(4)
end}

-- An application sends its clock's time, which differs in every query. No session has expired at any of these times.
local now = {type = "VARCHAR", draw = function()
   local second = sysbench.rand.uniform(0, 59)
   local microsecond = sysbench.rand.uniform(0, 999999)
   return string.format("2025-01-01 12:00:%02d.%06d", second, microsecond)
end}

local select_customers = "SELECT `customers`.`id`, `customers`.`first_name`, `customers`.`last_name`, `customers`.`email`, " ..
   "`customers`.`country`, `customers`.`joined` FROM `customers` "
local order_columns = "`orders`.`id`, `orders`.`customer_id`, `orders`.`status`, `orders`.`total`, `orders`.`placed`"
local select_orders = "SELECT " .. order_columns .. " FROM `orders` "
local customer_by_id = select_customers .. "WHERE `customers`.`id` = ?"

-- A kind is a query and its parameters, and perhaps statements that go before and after it.
local kinds = {}

kinds["secondary"] = {
   query = select_orders .. "WHERE `orders`.`customer_id` = ?",
   parameters = {customer_id},
}

kinds["in-list"] = {
   query = select_customers .. "WHERE `customers`.`id` IN (?, ?, ?, ?, ?)",
   parameters = {customer_id, customer_id, customer_id, customer_id, customer_id},
}

kinds["count"] = {
   query = "SELECT COUNT(*) AS `__count` FROM `orders` WHERE `orders`.`customer_id` = ?",
   parameters = {customer_id},
}

kinds["aggregate"] = {
   query = "SELECT SUM(`orders`.`total`) AS `spent`, MAX(`orders`.`placed`) AS `latest` FROM `orders` WHERE `orders`.`customer_id` = ?",
   parameters = {customer_id},
}

kinds["join"] = {
   query = "SELECT " .. order_columns .. ", `customers`.`id`, `customers`.`last_name`, `customers`.`email` FROM `orders` " ..
      "INNER JOIN `customers` ON (`orders`.`customer_id` = `customers`.`id`) WHERE `orders`.`id` = ? LIMIT 21",
   parameters = {order_id},
}

kinds["limit"] = {
   query = select_orders .. "WHERE `orders`.`customer_id` = ? ORDER BY `orders`.`placed` DESC LIMIT 3",
   parameters = {customer_id},
}

kinds["prefix"] = {
   query = "SELECT `order_items`.`order_id`, `order_items`.`line`, `order_items`.`sku`, `order_items`.`quantity`, `order_items`.`price` " ..
      "FROM `order_items` WHERE `order_items`.`order_id` = ? ORDER BY `order_items`.`line` ASC",
   parameters = {order_id},
}

kinds["condition"] = {
   query = "SELECT `sessions`.`session_key`, `sessions`.`data`, `sessions`.`expires` FROM `sessions` " ..
      "WHERE (`sessions`.`expires` >= ? AND `sessions`.`session_key` = ?) LIMIT 21",
   parameters = {now, session_key},
}

kinds["expression"] = {
   query = "SELECT `customers`.`id`, CONCAT_WS(' ', `customers`.`first_name`, `customers`.`last_name`) AS `name`, " ..
      "EXTRACT(YEAR FROM `customers`.`joined`) AS `since` FROM `customers` WHERE `customers`.`id` = ? LIMIT 21",
   parameters = {customer_id},
}

kinds["identical"] = {
   query = "SELECT `categories`.`id`, `categories`.`name` FROM `categories` WHERE `categories`.`visible` = 1 ORDER BY `categories`.`position` ASC",
}

kinds["read-committed"] = {
   on_connect = {"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"},
   before = {"SET autocommit=0"},
   query = customer_by_id .. " LIMIT 21",
   parameters = {customer_id},
   after = {"COMMIT", "SET autocommit=1"},
}

-- The last two kinds run in REPEATABLE READ, which is the servers' default.

kinds["begin-commit"] = {
   before = {"BEGIN"},
   query = customer_by_id,
   parameters = {customer_id},
   after = {"COMMIT"},
}

kinds["rollback"] = {
   on_connect = {"SET AUTOCOMMIT = 0"},
   query = customer_by_id,
   parameters = {customer_id},
   after = {"ROLLBACK"},
}

local longest_string = 40

local kind, connection, statement
local bindings = {}

local function run_all(statements)
   for _, text in ipairs(statements) do
      connection:query(text)
   end
end

-- Whatever a kind leaves out is this empty list.
local none = {}

function thread_init()
   kind = assert(kinds[sysbench.opt.kind], "there is no such kind")
   connection = sysbench.sql.driver():connect()
   run_all(kind.on_connect or none)
   statement = connection:prepare(kind.query)
   for i, parameter in ipairs(kind.parameters or none) do
      bindings[i] = statement:bind_create(sysbench.sql.type[parameter.type], longest_string)
   end
   if #bindings > 0 then
      statement:bind_param(unpack(bindings))
   end
end

function thread_done()
   statement:close()
   connection:disconnect()
end

function event()
   for i, binding in ipairs(bindings) do
      binding:set(kind.parameters[i].draw())
   end
   run_all(kind.before or none)
   local result = statement:execute()
   -- A read that finds nothing is cheaper than the one that is meant to be measured.
   assert(result.nrows > 0, "a read found no row")
   run_all(kind.after or none)
end
