// A blog on Sequelize and mysql2. See ../README.md for how it is driven.
"use strict";

const assert = require("node:assert/strict");
const readline = require("node:readline");
const { DataTypes, Op, Sequelize, col, fn } = require("sequelize");

/** @typedef {import("sequelize").Model & Record<string, any>} Row */

const [mode, clients = "5"] = process.argv.slice(2);

const sequelize = new Sequelize(String(process.env.DATABASE_URL), {
  logging: false,
  define: { underscored: true },
  pool: { max: Number(clients) },
});

/** @type {import("sequelize").ModelStatic<Row>} */
const Author = sequelize.define("Author", {
  email: { type: DataTypes.STRING(100), unique: "by_email" },
  name: DataTypes.STRING(100),
});

/** @type {import("sequelize").ModelStatic<Row>} */
const Article = sequelize.define(
  "Article",
  {
    title: DataTypes.STRING(100),
    price: DataTypes.DECIMAL(10, 4),
    published: DataTypes.DATE(3),
    meta: DataTypes.JSON,
  },
  { paranoid: true, indexes: [{ fields: ["title"] }] },
);
Article.belongsTo(Author, { as: "author", constraints: false });

/**
 * @param {string} label
 * @param {unknown} got
 * @param {unknown} want
 */
function expect(label, got, want) {
  console.log(`${label}: ${JSON.stringify(got)}`);
  assert.deepEqual(got, want);
}

/**
 * @param {import("sequelize").FindOptions} [options]
 * @returns {Promise<string[]>}
 */
async function titles(options) {
  const articles = await Article.findAll({ order: ["title"], ...options });
  return articles.map((article) => article.title);
}

/** @returns {Promise<void>} */
async function migrate() {
  await sequelize.sync();
  await sequelize.sync({ alter: true });

  const schema = sequelize.getQueryInterface();
  expect("tables", (await schema.showAllTables()).sort(), ["articles", "authors"]);
  const columns = await schema.describeTable("articles");
  expect("columns", Object.keys(columns).join(), "id,title,price,published,meta,created_at,updated_at,deleted_at,author_id");
  const indexes = /** @type {{name: string}[]} */ (await schema.showIndex("articles"));
  expect("indexes", indexes.map((index) => index.name), ["PRIMARY", "articles_title"]);
  console.log(columns);
}

/**
 * @param {number} authorId
 * @returns {Promise<void>}
 */
async function crud(authorId) {
  const published = new Date("2024-02-29T12:30:45.123Z");
  const { id } = await Article.create({ authorId, title: "Café 🚗", price: 9.5, published });
  const article = await Article.findByPk(id, { rejectOnEmpty: true });
  expect("read back", [article.title, article.price, article.published], ["Café 🚗", "9.5000", published]);
  expect("its author", (await article.getAuthor()).name, "Ada");

  // Unlike most clients, Sequelize asks for changed rows rather than matched ones.
  expect("saved unchanged", await Article.update({ title: article.title }, { where: { id }, silent: true }), [0]);

  expect("updated", await Article.update({ price: 19 }, { where: { id } }), [1]);
  expect("new price", (await article.reload()).price, "19.0000");
  await article.destroy();
  expect("after deleting", await Article.findByPk(id), null);
  expect("kept as deleted", await titles({ paranoid: false }), ["Café 🚗"]);
  await article.destroy({ force: true });
}

/**
 * @param {Row} author
 * @returns {Promise<void>}
 */
async function transactions(author) {
  await sequelize.transaction(async (outer) => {
    await Article.create({ title: "tx outer" }, { transaction: outer });

    const savepoint = await sequelize.transaction({ transaction: outer });
    await Article.create({ title: "tx undone" }, { transaction: savepoint });
    expect("inside the savepoint", await titles({ transaction: savepoint }), ["tx outer", "tx undone"]);
    expect("on another connection", await titles(), []);
    await savepoint.rollback();

    const code = await sequelize
      .transaction({ transaction: outer }, (transaction) => Author.create({ email: author.email }, { transaction }))
      .catch((error) => error.parent.errno);
    expect("duplicate", code, 1062);
    await sequelize.transaction({ transaction: outer }, (transaction) =>
      Article.create({ title: "tx inner" }, { transaction }),
    );
  });
  expect("committed", await titles(), ["tx inner", "tx outer"]);

  const transaction = await sequelize.transaction();
  await Article.destroy({ where: {}, transaction });
  await transaction.rollback();
  expect("rolled back", await titles(), ["tx inner", "tx outer"]);
  expect("cleared", await Article.destroy({ where: {}, force: true }), 2);
}

/**
 * @param {Row[]} authors
 * @returns {Promise<void>}
 */
async function bulkInsert(authors) {
  const articles = await Article.bulkCreate(
    Array.from({ length: 25 }, (_, n) => ({
      authorId: authors[n % 2].id,
      title: `part ${String(n).padStart(2, "0")}`,
      price: n,
      meta: { n, tags: ["é", `t${n % 10}`] },
    })),
  );
  expect("inserted", await Article.count(), 25);
  // Sequelize counts up from the first id that the server reports.
  const stored = await Promise.all(articles.map((article) => Article.findByPk(article.id)));
  expect("ids match", stored.every((row, n) => row?.title === articles[n].title), true);
}

/** @returns {Promise<void>} */
async function queries() {
  const { meta } = await Article.findOne({ where: { title: "part 03" }, rejectOnEmpty: true });
  // MariaDB's JSON is text with a label, which not every driver reads.
  console.log(`json arrives as: ${typeof meta}`);
  expect("json value", typeof meta === "string" ? JSON.parse(meta) : meta, { n: 3, tags: ["é", "t3"] });
  expect("json path", await titles({ where: { meta: { n: { [Op.gte]: 23 } } } }), ["part 23", "part 24"]);

  const page = await Article.findAndCountAll({ order: [["title", "DESC"]], offset: 3, limit: 3 });
  expect("page 2", [page.count, ...page.rows.map((a) => a.title)], [25, "part 21", "part 20", "part 19"]);

  const joined = await Article.findAll({ include: "author", order: ["title"], limit: 2 });
  expect("join", joined.map((a) => `${a.title} by ${a.author.name}`), ["part 00 by Ada", "part 01 by Bo"]);
  const totals = await Article.findAll({
    attributes: [[fn("COUNT", col("Article.id")), "n"], [fn("SUM", col("price")), "total"]],
    include: { association: "author", attributes: ["name"] },
    group: "author.name",
    order: [col("author.name")],
    raw: true,
  });
  expect("totals", totals.map(Object.values), [[13, "156.0000", "Ada"], [12, "144.0000", "Bo"]]);
}

/** @returns {Promise<void>} */
async function tour() {
  await migrate();
  const authors = await Author.bulkCreate(["Ada", "Bo"].map((name) => ({ name, email: `${name}@example.com` })));
  await crud(authors[0].id);
  await transactions(authors[0]);
  await bulkInsert(authors);
  await queries();
}

/** @returns {Promise<void>} */
async function serveLookups() {
  await sequelize.sync();
  await Article.bulkCreate(Array.from({ length: Number(clients) }, (_, n) => ({ id: n + 1, title: `№${n + 1}` })));
  await Article.destroy({ where: { id: 1 } });

  for await (const line of readline.createInterface({ input: process.stdin })) {
    const articles = await Promise.all(line.split(" ").map((key) => Article.findByPk(Number(key))));
    console.log(articles.map((article) => article?.title ?? "none").join(" "));
  }
}

(mode === "lookups" ? serveLookups() : tour()).then(
  () => sequelize.close(),
  (error) => {
    console.error(error);
    process.exit(1); // an open transaction would keep close waiting
  },
);
