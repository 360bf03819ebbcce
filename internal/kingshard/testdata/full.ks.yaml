addr : :3390
web_addr : 10.0.0.5:8080
prometheus_addr : :8081
web_user : keeper
web_password : 007
user_list :
-
    user : root
    password : 1e3
-
    user : till
    password : 'a${HOME}b'
log_path : /var/log/proxy
log_level : warn
log_sql : on
slow_log_time : 120
blacklist_sql_file : /etc/proxy/refused.sql
allow_ips : 10.0.0.7, 10.1.0.0/16,
proxy_charset : gbk
nodes :
-
    name : left
    master : db1:3306
    slave : db2:3306@3,db3:3306,db1:3306@1
    user : proxy
    password : true
    max_conns_limit : 48
    down_after_noalive : 15
-
-
    name : right
    master : /run/mysqld/right.sock
    slave : ~
    user : proxy
    password :
schema_list :
-
    user : root
    nodes : [left, right]
    default : right
    shard :
    -
-
    user : till
    nodes : [left, right]
    default : right
    shard :
    -
        db : store
        table : buyers
        key : id
        type : hash
        nodes : [left, right, left]
        locations : [3, 2, 1]
    -
        db : store
        table : goods
        key : id
        type : range
        nodes : [left, right]
        locations : [0, 4]
        table_row_limit : 5000
    -
        db : store
        table : ledgers
        key : opened
        type : date_year
        nodes : [left, right]
        date_range : [2023-2021, 2024]
    -
        db : store
        table : sales
        key : at
        type : date_month
        nodes : [left, right]
        date_range : [202411-202502, 202503-202512]
    -
        db : store
        table : visits
        key : at
        type : date_day
        nodes : [right]
        date_range : [20250130-20250202]
