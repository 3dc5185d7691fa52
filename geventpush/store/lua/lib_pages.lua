-- Enters a page of rows in the books, for campaigns and urgent pushes alike. Comes after lib_books.
-- Given: rows, outcomes, reasons, and jobs, as `pages.pack_rows` makes them. more_keys: the jobs' lanes and reserves.
-- Blobs: the digests of dead tokens to revive, a ledger entry, then the jobs.
-- `due_at` and `expires_after` apply to the jobs that have no times of their own.
local function enter_rows(due_at, expires_after)
  in_batches(next_blob(), function(batch)
    redis.call('HDEL', key.dead, unpack(batch))
    redis.call('ZREM', key.dead_since, unpack(batch))
  end)
  run_add('total', args.rows)
  record_endings()
  for _, job in ipairs(args.jobs) do
    local due = job.due or due_at
    if number(run_get(lane('pending', job.provider))) == 0 then note_move(lane('moved_at', job.provider), now) end
    enqueue(more_keys[job.lane], job.provider, job.count, due, job.ends or due + expires_after)
    if job.awaits then
      run_add(job.awaits == 'canary' and 'awaiting_canary' or 'awaiting_winner', job.count)
      run_add(lane('reserved', job.provider), job.count)
    end
  end
  note_move('moved_at', now)
end
