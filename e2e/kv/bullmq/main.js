// Runs BullMQ jobs on the store in REDIS_URL. Fails at the first surprise.
const assert = require('node:assert/strict');
const { FlowProducer, Queue, QueueEvents, Worker } = require('bullmq');
const Redis = require('ioredis');

async function work(job) {
  if (job.name === 'flaky' && job.attemptsMade === 0) throw new Error('not yet');
  if (job.name === 'doomed') throw new Error('never');
  const children = Object.values(await job.getChildrenValues());
  await job.updateProgress(50);
  return [...job.data.numbers, ...children].reduce((a, b) => a + b, 0);
}

async function main() {
  const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
  const queue = new Queue('sums', { connection });
  const events = new QueueEvents('sums', { connection, lastEventId: '0' });
  const flows = new FlowProducer({ connection });
  const worker = new Worker('sums', work, { connection, concurrency: 4 });
  for (const part of [queue, events, flows, worker]) part.on('error', fail);
  const run = async (name, numbers, options) => (await queue.add(name, { numbers }, options)).waitUntilFinished(events);

  assert.equal(await run('plain', [1, 2]), 3);
  assert.equal(await run('delayed', [4], { delay: 50 }), 4);
  assert.equal(await run('urgent', [5], { priority: 1 }), 5);
  assert.equal(await run('flaky', [6], { attempts: 2, backoff: 10 }), 6);
  await assert.rejects(run('doomed', []), /never/);

  const node = (numbers, children) => ({ name: 'node', queueName: 'sums', data: { numbers }, children });
  const flow = await flows.add(node([1], [node([2]), node([3])]));
  assert.equal(await flow.job.waitUntilFinished(events), 6);

  assert.deepEqual(await queue.getJobCounts('completed', 'failed', 'active'), { completed: 7, failed: 1, active: 0 });
  await worker.close();
  await events.close();
  await queue.obliterate();
  assert.deepEqual(await connection.keys('bull:sums:[0-9]*'), []);
  await connection.quit();
}

function fail(error) {
  console.error(error);
  process.exit(1);
}

main().catch(fail);
