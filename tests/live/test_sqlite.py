"""Every function of SQLite at once, with callgrind as the outside judge of the counts."""

import collections
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import trace_command

LIBRARY = "libsqlite3.so.0"
SCRIPT = """
create table item(id integer primary key, name text, price real, kind int);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 100)
insert into item select i, printf('item %03d', i * 37 % 101), i * 1.25, i % 7 from n;
create index by_name on item(name);
create view cheap as select * from item where price < 60;
create trigger keep after delete on item begin select 1; end;
select kind, count(*), round(avg(price), 2), max(name) from cheap group by kind order by 3;
select a.id, b.id from item a join item b on a.name < b.name where a.id < 3 and b.id < 5;
select name, rank() over (order by price desc) from item where name like '%05%';
select json_object('sum', sum(price), 'day', date('2020-02-28', '+2 days')) from item;
update item set name = upper(name) where kind = 3;
delete from item where id % 9 = 0;
pragma integrity_check;
"""


def callgrind_counts(profile, library):
    """Calls of each function of the library."""
    counts = collections.Counter()
    names = {}
    for line in profile.read_text().splitlines():
        key, _, value = line.partition("=")
        names[key] = value
        if key == "calls":
            if names.pop("cob", names["ob"]) == str(library):
                counts[names["cfn"]] += int(value.split()[0])
    return counts


def test_output_is_identical_and_counts_agree_with_callgrind(tmp_path):
    program = shutil.copy(shutil.which("sqlite3"), tmp_path)
    library = Path(shutil.copy(f"/usr/lib/x86_64-linux-gnu/{LIBRARY}", tmp_path))
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    command = [program, "-init", "/dev/null", ":memory:", SCRIPT]
    profile = tmp_path / "profile"
    callgrind = "valgrind -q --tool=callgrind --separate-recs=1 --compress-strings=no".split()
    untraced = subprocess.run(
        [*callgrind, f"--callgrind-out-file={profile}", *command],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    options = ["-f", f"{LIBRARY}:*", "-f", "sqlite3:*", "--max-overhead", "0", "--no-stacks"]
    report = trace_command(options, command, env=environment)

    assert untraced.stdout.endswith("ok\n")
    assert re.sub(r"(?m)^kprof-bpf: .*\n", "", report.log) == untraced.stdout
    judged = callgrind_counts(profile, library)
    expected = {name: count for name, count in judged.items() if name.startswith("sqlite3")}
    counted = {row["name"]: row["count"] for row in report["operations"]}
    assert len(expected) > 400
    assert {name: counted.get(name) for name in expected} == expected
    assert not [row["name"] for row in report["operations"] if row["unfinished"]]
