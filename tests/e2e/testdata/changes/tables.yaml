# Keys, constraints, defaults and triggers. apply.yaml describes the form; `output` adds fields to the output.

- name: keys that are equal by their type
  setup: >
    create extension citext;
    create collation loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
    create table t (a citext, b text collate loose, c numeric, d float8, v int, primary key (a, b, c, d))
  events:
    - [c, t, '{"a":"x","b":"é","c":1,"d":0}', '{"v":1}']
    - [u, t, '{"a":"X","b":"E","c":"1.00","d":-0.0}', '{"v":2}']
    - [c, t, '{"a":"y","b":"é","c":1,"d":0}', '{"v":3}']
    - [d, t, '{"a":"Y","b":"e","c":1e0,"d":"0"}', '']
  query: select a, b, v from t
  rows: ['X|E|2']
  only: postgres

- name: a unique index stands in for the primary key
  setup: create table t (id serial primary key, code text unique, v int)
  events:
    - [c, t, '{"code":"a"}', '{"v":1}']
    - [u, t, '{"code":"a"}', '{"v":2}']
    - [c, t, '{"code":"b"}', '{"v":3}']
    - [u, t, '{"v":3}', '{"code":"c"}']
    - [u, t, '{"code":null}', '{"v":4}']
  dead: 2
  query: select * from t order by id
  rows: ['1|a|2', '2|b|3']
  snowflake: {setup: 'create table t (id int autoincrement primary key, code text unique, v int)', query: 'select code, v from t order by code', rows: ['a|2', 'b|3']}

- name: no key, so the primary key is read from the value
  setup: create table t (a int, b int, v text, primary key (b, a))
  events:
    - [c, t, '', '{"a":1,"b":2,"v":"x"}']
    - [c, t, '', '{"a":2,"b":2,"v":"y"}']
    - [d, t, '', '{"a":1,"b":2}']
    - [u, t, '', '{"a":2,"v":"z"}']
  dead: 1
  query: select * from t
  rows: ['2|2|y']

- name: key_columns makes the primary key of a new table
  output: 'key_columns: [code]'
  events:
    - [c, t, 'not json', '{"code":"a","v":1}']
    - [u, t, '', '{"code":"a","v":2}']
  query: select * from t
  rows: ['a|2']

- name: identity and generated columns
  setup: create table t (id int generated always as identity primary key, n int, twice int generated always as (2 * n) stored)
  events:
    - [c, t, '{"id":7}', '{"id":7,"n":1,"twice":2}']
    - [u, t, '{"id":7}', '{"id":7,"n":4,"twice":8}']
  query: select * from t
  rows: ['7|4|8']
  snowflake: {setup: 'create table t (id int autoincrement primary key, n int, twice int as (2 * n))'}

- name: a delete that a later insert hides still cascades
  setup: >
    create table parent (id int primary key);
    create table child (id int primary key, parent int references parent on delete cascade);
    insert into parent values (1); insert into child values (1, 1)
  events:
    - [d, parent, '{"id":1}', '']
    - [c, parent, '{"id":1}', '{"id":1}']
  query: select (select count(*) from parent), count(*) from child
  rows: ['1|0']
  only: postgres

- name: triggers see each change once, and may refuse one
  setup: >
    create table t (id int primary key, v int); create table seen (n serial, what text);
    create function see() returns trigger language plpgsql as $$ begin
      if new.v = 13 then raise 'unlucky'; end if;
      insert into seen (what) values (concat(tg_op, new.v)); return coalesce(new, old);
    end $$;
    create trigger see before insert or update or delete on t for each row execute function see()
  events:
    - [c, t, '{"id":1}', '{"v":1}']
    - [u, t, '{"id":1}', '{"v":13}']
    - [c, t, '{"id":1}', '{"v":2}']
    - [d, t, '{"id":1}', '']
  dead: 1
  query: select what from seen order by n
  rows: [INSERT1, UPDATE2, DELETE]
  only: postgres

- name: a deferred constraint
  setup: create table t (id int primary key, up int references t deferrable initially deferred)
  output: 'constraint_wait: 0s'
  events:
    - [c, t, '{"id":1}', '{"up":null}']
    - [c, t, '{"id":2}', '{"up":99}']
    - [c, t, '{"id":3}', '{"up":1}']
  dead: 1
  query: select id from t order by id
  rows: ['1', '3']
  only: postgres

- name: an exclusion and a partial unique index
  setup: create table t (id int primary key, span int4range, code text, exclude using gist (span with &&)); create unique index on t (lower(code)) where id > 1
  output: 'constraint_wait: 0s'
  events:
    - [c, t, '{"id":1}', '{"span":"[1,5)","code":"a"}']
    - [c, t, '{"id":2}', '{"span":"[4,6)"}']
    - [u, t, '{"id":1}', '{"span":"[1,3)"}']
    - [c, t, '{"id":3}', '{"span":"[4,6)","code":"a"}']
    - [c, t, '{"id":4}', '{"code":"A"}']
  dead: 2
  query: select * from t order by id
  rows: ['1|[1,3)|a', '3|[4,6)|a']
  only: postgres

- name: soft deletes keep the row, and a later insert starts afresh
  setup: create table t (id int primary key, a text, b text default 'fresh'); insert into t values (1, 'old', 'old')
  output: 'deletes: soft'
  events:
    - [d, t, '{"id":1}', '']
    - [c, t, '{"id":1}', '{"a":"new"}']
    - [c, t, '{"id":2}', '{"a":"last"}']
    - [d, t, '{"id":2}', '']
    - [d, t, '{"id":3}', '']
  query: select id, a, b, _foz_deleted from t order by id
  rows: ['1|new|fresh|f', '2|last|fresh|t']

- name: a soft truncate of a new table
  output: 'deletes: soft, soft_delete_column: gone'
  events:
    - [c, t, '{"id":1}', '{"id":1}']
    - [t, t, '', '']
    - [c, t, '{"id":2}', '{"id":2}']
  query: select id, gone from t order by id
  rows: ['1|t', '2|f']

- name: routing by header and by content
  output: 'schema: "copy_${! @schema }", table: "${! @table }_${! @kafka_key.parse_json().id % 2 }"'
  events:
    - [c, t, '{"id":1}', '{"id":1}']
    - [c, t, '{"id":2}', '{"id":2}']
    - [c, t, '{"id":3}', '{"id":3}']
    - [d, t, '{"id":1}', '']
  query: select a.id, b.id from copy_public.t_0 a, copy_public.t_1 b
  rows: ['2|3']

- name: add_columns off
  setup: create table t (id int primary key)
  output: 'add_columns: false'
  events:
    - [c, t, '{"id":1}', '{"extra":null}']
    - [c, t, '{"id":2}', '{"extra":1}']
  dead: 1
  query: select * from t
  rows: ['1']

- name: names that would collide, and tables that are not for events
  events:
    - [c, t, '{"id":1}', '{"id":1,"v":1,"V":2}']
    - [c, t, '{"id":2}', '{"id":2,"a_name_that_is_longer_than_the_sixty_three_bytes_that_a_name_may_have_1":1}']
    - [c, t, '{"id":3}', '{"id":3,"a_name_that_is_longer_than_the_sixty_three_bytes_that_a_name_may_have_2":1}']
    - [t, _foz_positions, '', '']
    - [c, pg_class, '{"oid":1}', '{"oid":1}', {schema: pg_catalog}]
  dead: 4
  query: select * from t
  rows: ['2|1']
  only: postgres

- name: a key whose type is outside the search path
  setup: >
    create schema ext; create extension citext schema ext; create extension ltree schema ext;
    create table t (id ext.citext, path ext.ltree, v int, primary key (id, path))
  events:
    - [c, t, '{"id":"Ana","path":"a.b"}', '{"v":1}']
    - [u, t, '{"id":"ANA","path":"a.b"}', '{"id":"ana","v":2}']
    - [c, t, '{"id":"Rui","path":"a"}', '{"v":3}']
    - [d, t, '{"id":"rui","path":"a"}', '']
  query: select * from t
  rows: ['ana|a.b|2']
  only: postgres

- name: a key that is a domain over an enum
  setup: create type mood as enum ('ok', 'sad'); create domain feeling as mood; create table t (id feeling primary key, v int)
  events:
    - [c, t, '{"id":"ok"}', '{"v":1}']
    - [c, t, '{"id":"sad"}', '{"v":1}']
    - [u, t, '{"id":"ok"}', '{"v":2}']
    - [d, t, '{"id":"sad"}', '']
  query: select * from t
  rows: ['ok|2']
  only: postgres

- name: a key that the server computes
  setup: create table t (id int generated always as (n * 2) stored primary key, n int, v text)
  events:
    - [c, t, '{"id":2}', '{"id":2,"n":1,"v":"a"}']
    - [c, t, '{"id":4}', '{"id":4,"n":2,"v":"a"}']
    - [u, t, '{"id":2}', '{"id":2,"n":1,"v":"b"}']
    - [d, t, '{"id":4}', '']
  query: select * from t
  rows: ['2|1|b']
  only: postgres

- name: a trigger that raises a code of its own
  setup: >
    create table t (id int primary key);
    create function odd() returns trigger language plpgsql as
      $$ begin if new.id % 2 = 0 then raise 'even' using errcode = 'U0001'; end if; return new; end $$;
    create trigger odd before insert on t for each row execute function odd()
  events:
    - [c, t, '{"id":1}', '{"id":1}']
    - [c, t, '{"id":2}', '{"id":2}']
    - [c, t, '{"id":3}', '{"id":3}']
  dead: 1
  query: select * from t order by id
  rows: ['1', '3']
  only: postgres

- name: a trigger may skip an update that changes nothing, and change or route a row
  setup: >
    create table t (id int primary key, n numeric(5,2), j json, p point, v text); create table late () inherits (t);
    create function route() returns trigger language plpgsql as
      $$ begin if new.id > 1 then insert into late select new.*; return null; end if; new.v = upper(new.v); return new; end $$;
    create trigger route before insert on t for each row execute function route();
    create trigger quiet before update on t for each row execute function suppress_redundant_updates_trigger()
  events:
    - [c, t, '{"id":1}', '{"n":1.5,"j":{"a":1},"p":"(1.0, 2)","v":"a"}']
    - [u, t, '{"id":1}', '{"n":1.5,"j":{"a":1},"p":"(1.0, 2)"}']
    - [u, t, '{"id":1}', '{}']
    - [c, t, '{"id":2}', '{"v":"b"}']
    - [d, t, '{"id":3}', '']
  query: select id, n, v from t order by id
  rows: ['1|1.50|A', '2|<null>|b']
  only: postgres

- name: a statement trigger sees each change once
  setup: >
    create table t (id int primary key, v int); create table seen (n serial, v int);
    create function see() returns trigger language plpgsql as $$ begin insert into seen (v) select v from fresh; return null; end $$;
    create trigger i after insert on t referencing new table as fresh for each statement execute function see();
    create trigger u after update on t referencing new table as fresh for each statement execute function see()
  events:
    - [c, t, '{"id":1}', '{"v":1}']
    - [u, t, '{"id":1}', '{"v":2}']
    - [u, t, '{"id":1}', '{"v":3}']
  query: select v from seen order by n
  rows: ['1', '2', '3']
  only: postgres

- name: a rule on DELETE, and the replica role past one on INSERT
  setup: >
    create table t (id int primary key, gone bool);
    create rule keep as on delete to t do instead update t set gone = true where id = old.id; alter table t enable always rule keep;
    create rule never as on insert to t do instead nothing
  output: 'session_replication_role: replica'
  events:
    - [c, t, '{"id":1}', '{"gone":false}']
    - [d, t, '{"id":1}', '']
  query: select * from t
  rows: ['1|t']
  only: postgres

- name: a field with the name of a system column
  setup: create table boxes (id int primary key, "XMIN" int)
  events:
    - [c, t, '{"id":1}', '{"id":1,"xmin":1}']
    - [c, boxes, '{"id":1}', '{"id":1,"xmin":1}']
    - [c, boxes, '{"id":2}', '{"id":2,"xmax":1}']
  dead: 2
  query: select * from boxes
  rows: ['1|1']
  only: postgres

- name: a bad row chooses no type
  events:
    - [c, t, '{"id":1}', '{"n":1.5}', {types: '{"id":"int","n":"int"}'}]
    - [c, t, '{"id":2}', '{"n":1.5}', {types: '{"id":"int","n":"numeric(2,1)"}'}]
    - [c, t, '{"id":3}', '{"wide":"1e40"}', {types: '{"wide":"numeric(50,0)"}'}]
    - [c, t, '{"id":4}', '{"s":"long"}', {types: '{"s":"varchar(2)"}'}]
    - [c, t, '{"id":5}', '{"s":"long"}']
  dead: 2
  query: select * from t order by id
  rows: ['2|1.5|<null>|<null>', '3|<null>|10000000000000000000000000000000000000000|<null>', '5|<null>|<null>|long']
  snowflake: {rows: ['2|1.5|<null>|<null>', '3|<null>|1e40|<null>', '5|<null>|<null>|long']}

- name: a row that the server can't parse chooses no type
  events:
    - [c, t, '{"id":1}', '{"a":"nonsense"}', {types: '{"id":"int","a":"inet"}'}]
    - [c, t, '{"id":2}', '{"a":"nonsense","b":["::1"]}', {types: '{"id":"int","b":"inet[]"}'}]
  dead: 1
  query: select * from t
  rows: ['2|{::1}|nonsense']
  only: postgres

- name: null reaches a column that was added under another name of its table
  setup: create table t (id int primary key, v text)
  events:
    - [c, t, '{"id":1}', '{"v":"a"}']
    - [u, T, '{"id":1}', '{"x":"set"}']
    - [u, t, '{"id":1}', '{"x":null}']
  query: select id, x from t
  rows: ['1|<null>']
