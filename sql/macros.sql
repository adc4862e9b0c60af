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
