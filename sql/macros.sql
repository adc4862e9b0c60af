-- A taxon that is known only by name gets a negative id. Such ids are never published.
create or replace temp macro stand_in_id(name) as -1 - (hash(lower(name)) >> 1)::bigint;

create or replace temp macro real_id(id) as if(id > 0, id, null);

create or replace temp macro pseudonym(person) as lpad(lower(hex(person)), 16, '0');

-- A species complex is named after one of its species.
create or replace temp macro full_name(name, rank) as if(rank = 'complex', name || ' complex', name);

create or replace temp macro experience_band(earlier) as case
    when earlier < 10 then '1-10' when earlier < 100 then '11-100' when earlier >= 100 then '101+' else 'unknown'
end;

-- An end of Wilson's 95% interval for k in n: the lower for a side of -1, and the upper for 1.
create or replace temp macro wilson(k, n, side) as
    abs(round((k + 1.920729 + side * 1.959964 * sqrt(k * (n - k) / nullif(n, 0) + 0.960365)) / (n + 3.841459), 6));

-- Where taxon a lies relative to taxon b. A lineage includes the taxon itself.
create or replace temp macro relation(a, a_lineage, b, b_lineage) as case
    when a is null or b is null then null
    when a = b then 'same'
    when list_contains(a_lineage, b) then 'below'
    when list_contains(b_lineage, a) then 'above'
    else 'off'
end;

-- iNaturalist moves an obscured point at random within a cell of 0.2 degrees: up to that cell's diagonal.
create or replace temp macro honest_uncertainty_m(stated_m, is_obscured, latitude) as
    if(is_obscured and coalesce(stated_m, 0) < 20000, round(22240 * sqrt(1 + cos(radians(latitude)) ** 2)), stated_m);

-- A column's value in the newest version that states it. A null from the API is a statement, and one from an export is not.
create or replace temp macro newest_stated(value, is_full, rank) as
    arg_min_null(value, rank) filter (where is_full or value is not null);

-- Sites are cells of about km by km, anywhere on Earth: rows of latitude, each cut into as many as fit around it.
create or replace temp macro site_rows(km) as round(20015.1 / km);

create or replace temp macro site_latitude(site, km) as round((site // 1000000 + 0.5) * 180 / site_rows(km) - 90, 6);

create or replace temp macro site_columns(site, km) as round(2 * site_rows(km) * cos(radians(site_latitude(site, km))));

create or replace temp macro site_longitude(site, km) as round((site % 1000000 + 0.5) * 360 / site_columns(site, km) - 180, 6);

create or replace temp macro row_start(latitude, km) as
    1000000 * least(floor((latitude + 90) / 180 * site_rows(km)), site_rows(km) - 1)::bigint;

create or replace temp macro site_at(longitude, latitude, km) as row_start(latitude, km)
    + floor((longitude + 180) % 360 / 360 * site_columns(row_start(latitude, km), km))::bigint;

-- The taxa that a table of lower-case names covers: all that lie in them, and all that they were or became by a taxon change.
create or replace temp macro covered_taxa(name_table, taxon_table) as table
-- A misspelt species would protect nothing, so one that matches no taxon covers those that it nearly matches.
with listed as (
    select taxon_id, lifted_id, successor_ids
    from query_table(taxon_table)
    semi join query_table(name_table) on lower(name)[:2] = key[:2]
        and (lower(name) = key or (is_unknown and contains(key, ' ') and damerau_levenshtein(lower(name), key) <= 2))
),

-- Records are lifted to species, so a listed subspecies protects its whole species.
roots as (
    select unnest(list_concat([taxon_id, lifted_id], successor_ids)) as root_id from listed
),

inside as (
    select taxon_id from (select taxon_id, unnest(lineage) as root_id from query_table(taxon_table)) semi join roots using (root_id)
    union
    -- A name that is known without its lineage lies in the name that it starts with.
    select taxon_id from query_table(taxon_table)
    semi join query_table(name_table) on lower(name)[:2] = key[:2] and starts_with(lower(name), key || ' ')
)

select taxon_id from inside
union
select old.taxon_id
from (select taxon_id, unnest(successor_ids) as successor_id from query_table(taxon_table)) as old
semi join inside on inside.taxon_id = successor_id;
