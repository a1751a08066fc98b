# What is particular to Snowflake. apply.yaml describes the form.

- name: Snowflake's keys that are equal by their type
  only: snowflake
  setup: create table t (a number(5,2), b float, c timestamp_tz, d binary, v int, primary key (a, b, c, d))
  events:
    - [c, t, '{"a":1,"b":0,"c":"2030-01-01T12:00:00Z","d":"AAE="}', '{"v":1}']
    - [u, t, '{"a":"1.00","b":-0.0,"c":"2030-01-01T09:00:00.0-03:00","d":"AAE="}', '{"v":2}']
    - [c, t, '{"a":2,"b":0,"c":"2030-01-01T12:00:00Z","d":"AAE="}', '{"v":3}']
    - [d, t, '{"a":20e-1,"b":"0","c":"2030-01-01 13:00:00+01","d":"AAE="}', '']
  query: select a, v from t
  rows: ['1.00|2']

- name: keys whose equality Foz can't tell
  only: snowflake
  setup: create table t (id text collate 'en-ci' primary key); create table u (id variant primary key); create table w (id int primary key)
  events:
    - [c, t, '{"id":"a"}', '{}']
    - [c, u, '{"id":"a"}', '{}']
    - [c, w, '{"id":1}', '{}']
  dead: 2
  query: select (select count(*) from t), (select count(*) from u), count(*) from w
  rows: ['0|0|1']

- name: a table with no primary key takes the event's
  only: snowflake
  setup: create table t (id int, v int)
  events:
    - [c, t, '{"id":1}', '{"v":1}']
    - [c, t, '{"id":1}', '{"v":2}']
    - [u, t, '{"v":2}', '{"id":3}']
    - [u, t, '{"id":3}', '{"v":4}']
  query: select * from t
  rows: ['3|4']

- name: text that CSV or SQL would take for something else
  only: snowflake
  setup: create table t (id text primary key, v text)
  events:
    - [c, t, '{"id":""}', '{"v":"\\N"}']
    - [c, t, '{"id":" a "}', '{"v":"null"}']
    - [c, t, '{"id":"b\\"}', '{"v":"\t\r\n\"'',😀"}']
    - [c, t, '{"id":"c"}', '{"v":{"n": 1.10}}']
  query: select * from t order by id
  rows: ['|\N', ' a |null', "b\\|\t\r\n\"',😀", 'c|{"n": 1.10}']

- name: the ends of Snowflake's ranges
  only: snowflake
  setup: create table t (id int primary key, i int, n number(38,37), f float, d date, tt time(3), ts timestamp_ntz(0), j variant, o object, a array)
  events:
    - [c, t, '{"id":1}', '{"i":-99999999999999999999999999999999999999,"n":"-1e-37","f":0.1,"d":"9999-12-31","tt":"23:59:59.9999","ts":"2030-12-31T23:59:59.9","j":{"n":12345678901234567890.1},"o":{"a":[]},"a":[null]}']
    - [c, t, '{"id":2}', '{"i":"1e3","j":"text"}']
  query: select * from t order by id
  rows:
    - '1|-99999999999999999999999999999999999999|-0.0000000000000000000000000000000000001|0.1|9999-12-31|23:59:59.999|2030-12-31 23:59:59|{"n":12345678901234567890.1}|{"a":[]}|[null]'
    - '2|1000|<null>|<null>|<null>|<null>|<null>|"text"|<null>|<null>'

- name: what Snowflake would round or cut
  only: snowflake
  setup: create table t (id int primary key, i int, f float, v varchar(2), b binary(1), d date, ts timestamp_ntz, n number(3,1), j variant, o object)
  events:
    - [c, t, '{"id":1}', '{"i":0.5}']
    - [c, t, '{"id":2}', '{"f":9007199254740993}']
    - [c, t, '{"id":3}', '{"v":"ab "}']
    - [c, t, '{"id":4}', '{"b":"AAE="}']
    - [c, t, '{"id":5}', '{"d":"2030-01-01T10:00:00"}']
    - [c, t, '{"id":6}', '{"ts":"2030-01-01T10:00:00+01:00"}']
    - [c, t, '{"id":7}', '{"n":100}']
    - [c, t, '{"id":8}', '{"j":[123456789012345678901234567890123456789]}']
    - [c, t, '{"id":9}', '{"o":[]}']
    - [c, t, '{"id":10}', '{"ts":"infinity"}']
    - [c, t, '{"id":11}', '{"i":1.0,"v":"çã","d":"2030-01-01T00:00:00Z","n":99.90}']
  dead: 10
  query: select id, i, v, d, n from t
  rows: ['11|1|çã|2030-01-01|99.9']

- name: a new row that lacks a NOT NULL column
  only: snowflake
  setup: create table t (id int primary key, doc text not null, n int)
  events:
    - [c, t, '{"id":1}', '{"doc":"a"}']
    - [c, t, '{"id":2}', '{"n":1}']
    - [c, t, '{"id":3}', '{"n":1}']
    - [u, t, '{"id":3}', '{"doc":"c"}']
    - [u, t, '{"id":1}', '{"n":2}']
  dead: 2
  query: select * from t order by id
  rows: ['1|a|2', '3|c|<null>']

- name: tables that differ by case, and tables that are not for events
  only: snowflake
  setup: create table "t" (id int primary key, "v" int, v int); create table t (id int primary key); create table "t_t" (id int primary key)
  events:
    - [c, t, '{"id":1}', '{"v":1,"V":2}']
    - [c, T, '{"id":2}', '{}']
    - [c, "t%t'", '{"id":3}', '{}']
    - [c, fresh, '{"id":4}', '{"v":1,"V":2}']
    - [t, _foz_positions, '', '']
    - [t, _foz_load, '', '']
    - [c, tables, '{"id":1}', '{}', {schema: information_schema}]
  dead: 4
  query: select * from "t", t, "T%T'"
  rows: ['1|1|2|2|3']

- name: NUL is kept
  only: snowflake
  output: 'nul_bytes: keep'
  events:
    - [c, t, '{"id":1}', '{"v":"a\u0000b"}']
  query: select length(v) from t
  rows: ['3']

- name: a column with a name that ANSI reserves is made in lower case
  events:
    - [c, t, '{"current_user":"a"}', '{"CURRENT_DATE":"b","Current_Time":"c"}']
    - [u, t, '{"CURRENT_USER":"a"}', '{"current_timestamp":"d","localtime":"e","LOCALTIMESTAMP":"f","current_date":"B"}']
  query: select "current_user", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp" from t
  rows: ['a|B|c|d|e|f']
  only: snowflake
