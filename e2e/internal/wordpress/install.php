<?php
// Installs WordPress in an empty database, fills a small blog through WordPress's own functions,
// and prints the paths that a visitor might ask for, one to a line. The content is the same every time.
const POSTS = 100;
const WORDS = ['river', 'market', 'garden', 'winter', 'café', 'engine', 'letter', 'harbour', 'recipe', 'journey',
    'window', 'forest', 'story', 'bridge', 'music', 'station', 'orchard', 'island', 'lantern', "baker's"];

define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = 'localhost';
require 'wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

function must($result) {
    if (!$result || is_wp_error($result)) {
        throw new Exception(print_r($result, true));
    }
    return $result;
}

// WordPress seeds PHP's shared generator as it pleases, so the content has a generator of its own.
function pick(array $choices) {
    static $random = new Random\Randomizer(new Random\Engine\Mt19937(1));
    return $choices[$random->getInt(0, count($choices) - 1)];
}

function words(int $count): string {
    return ucfirst(implode(' ', array_map(fn() => pick(WORDS), range(1, $count))));
}

function paragraphs(int $count): string {
    $paragraph = fn() => "<!-- wp:paragraph -->\n<p>" . words(60) . " 🚗.</p>\n<!-- /wp:paragraph -->";
    return implode("\n\n", array_map($paragraph, range(1, $count)));
}

function add_terms(string $taxonomy, array $names): array {
    return array_map(fn($name) => must(wp_insert_term($name, $taxonomy))['term_id'], $names);
}

$authors = [wp_install('A small blog', 'admin', 'admin@example.com', true, '', 'secret')['user_id']];
wp_installing(false);
$wp_rewrite->set_permalink_structure('/%year%/%monthnum%/%postname%/');
create_initial_taxonomies(); // They took their link formats from the structure that was set before.
update_option('comments_notify', 0);
update_option('comment_previously_approved', 0); // A visitor's comment shows at once.

foreach (['ann', 'bob', 'chloe', 'dev'] as $name) {
    $authors[] = must(wp_insert_user([
        'user_login' => $name, 'user_pass' => 'secret', 'user_email' => "$name@example.com", 'role' => 'author',
    ]));
}
$categories = add_terms('category', ['News', 'Travel', 'Food', 'Work', 'Books', 'Home']);
$tags = add_terms('post_tag', WORDS);

$pages = [];
foreach (['About', 'Contact', 'Colophon'] as $title) {
    $pages[] = must(wp_insert_post([
        'post_type' => 'page', 'post_status' => 'publish', 'post_author' => $authors[0],
        'post_title' => $title, 'post_content' => paragraphs(3),
    ], true));
}

$posts = [];
wp_defer_term_counting(true);
wp_defer_comment_counting(true);
for ($i = 0; $i < POSTS; $i++) {
    $published = strtotime('2022-01-01 09:00 UTC') + $i * 3 * DAY_IN_SECONDS;
    $posts[] = $post = must(wp_insert_post([
        'post_status' => 'publish', 'post_author' => pick($authors), 'post_date' => gmdate('Y-m-d H:i:s', $published),
        'post_title' => words(4), 'post_content' => paragraphs(pick([2, 4, 6])),
        'post_category' => [pick($categories)], 'tags_input' => [pick($tags), pick($tags), pick($tags)],
        'meta_input' => ['_edit_last' => 1, 'subtitle' => words(6), 'reading_minutes' => pick(range(1, 9))],
    ], true));
    for ($left = pick([0, 0, 1, 2, 5]); $left > 0; $left--) {
        must(wp_insert_comment([
            'comment_post_ID' => $post, 'comment_author' => words(1), 'comment_content' => words(20),
            'comment_author_email' => "reader$left@example.com", // Without one, an avatar's address is random.
            'comment_date' => gmdate('Y-m-d H:i:s', $published + $left * HOUR_IN_SECONDS),
        ]));
    }
}
wp_defer_term_counting(false);
wp_defer_comment_counting(false);
flush_rewrite_rules(false);

// Half of the visits are to single posts. A path that is listed twice is visited twice as often.
$links = [
    ...array_fill(0, 4, home_url('/')),
    home_url('/page/2/'),
    ...array_map(fn($i) => get_permalink($posts[$i]), range(0, POSTS - 1, POSTS / 20)),
    ...array_map('get_category_link', array_slice($categories, 0, 3)),
    ...array_map('get_tag_link', array_slice($tags, 0, 3)),
    ...array_map('get_author_posts_url', array_slice($authors, 1, 2)),
    ...array_map('get_permalink', array_slice($pages, 0, 2)),
    get_month_link(2022, 3),
    get_month_link(2022, 7),
    home_url('/?s=garden'),
    home_url('/?s=winter+bridge'),
    get_feed_link(),
];
foreach ($links as $link) {
    echo wp_make_link_relative($link), "\n";
}
